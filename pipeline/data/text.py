"""Reads delimited text a block at a time: by NumPy where the block is regular, and otherwise cell by cell."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from pipeline.data.layout import DELIMITERS, Layout, TextOptions, find_layout, holds_cells, split, trimmed
from pipeline.data.table import Doubt, Table, require_memory
from pipeline.spec.errors import UsageError

_BLOCK = 2**20  # characters
_SAMPLE_LINES = 100


def read_delimited(path: Path, name: str, options: TextOptions) -> Table:
    option = f"read.{name}"
    with path.open("rb") as raw:
        is_utf16 = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", errors="replace") as file:
        if "\0" in file.read(4096):
            raise UsageError(f"{path} is not text. Give .npy, .npz, Matrix Market, or CSV in UTF-8.")
        require_memory(path, (path.stat().st_size // 8,), 8)
        file.seek(0)
        if not (sample := _sample(file, options.skip)):
            return Table(path, np.empty(0))
        try:
            layout = find_layout(sample, options, option)
            file.seek(0)
            for _ in range(layout.first_line - 1):
                file.readline()
            parser = _Parser(layout, option)
            values = np.concatenate([np.empty(0, np.int8), *map(_narrowed, parser.blocks(file))])
        except (UsageError, csv.Error) as error:
            raise UsageError(f"{path}: {error}") from None
    if parser.width and not parser.ragged:
        values = values.reshape(-1, parser.width)
    remarks = [f"{layout.delimiter}-separated"] * (parser.width > 1) + ["decimal commas"] * layout.decimal_comma
    dropped = [
        f"line {number} ({line.strip()[:30]!r})" for number, line in sample.items() if number < layout.first_line
    ]
    dropped += ["the index column"] * layout.index
    dropped += [
        f"{count} empty, skipped or comment lines"
        for count in [parser.blank + layout.first_line - 1 - sum(number < layout.first_line for number in sample)]
        if count
    ]
    remarks += [f"dropped {' and '.join(dropped)}"] if dropped else []
    return Table(
        path, values, True, parser.ragged, tuple(remarks), None if parser.ragged else _doubt(layout, values, option)
    )


def _doubt(layout: Layout, values: np.ndarray, option: str) -> Doubt | None:
    if not layout.doubt:
        return None
    part, without = (
        (f"line {layout.first_line}", values[1:]) if layout.doubt == "header" else ("the first column", values[:, 1:])
    )
    question = (
        f"{part} counts upwards, so it may be data or the {layout.doubt}. Set {option}.{layout.doubt}=true or =false."
    )
    return Doubt(question, part, without)


def _sample(file: TextIO, skip: int) -> dict[int, str]:
    lines: dict[int, str] = {}
    for number, line in enumerate(file, 1):
        if number > skip and holds_cells(line):
            lines[number] = next(_parts(line))
            if len(lines) == _SAMPLE_LINES or (len(lines) > 4 and sum(map(len, lines.values())) > _BLOCK):
                break
    return lines


def _parts(line: str) -> Iterator[str]:
    """A stream may be one line of any length, whose cells would not all fit in memory as strings."""
    start = 0
    if len(line) > 4 * _BLOCK:
        separator = next(
            (mark for mark in ";\t|" if mark in line), " " if re.search(r"\d +[-\d]", line[:_BLOCK]) else ","
        )
        while (end := line.find(separator, start + _BLOCK)) > 0:
            yield line[start:end]
            start = end + 1
    yield line[start:]


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Small integers take two characters of a file, and would take eight bytes of memory."""
    if values.dtype.kind != "i" or not values.size:
        return values
    return values.astype(np.min_scalar_type(min(int(values.min()), -int(values.max()) - 1)))


def _kind(text: str) -> type:
    """Integers beyond 2^53 would not survive as floats."""
    return np.float64 if any(mark in text for mark in ".eEnN") else np.int64


class _Parser:
    def __init__(self, layout: Layout, option: str) -> None:
        self._layout, self._option = layout, option
        self._separator = DELIMITERS[layout.delimiter]
        self._first_cells = 0  # with the empty ones at the end
        self.width = self.blank = 0
        self.ragged = ""

    def blocks(self, file: TextIO) -> Iterator[np.ndarray]:
        number = self._layout.first_line
        while lines := file.readlines(_BLOCK if self.width else 1):
            if (values := self._regular(lines)) is None:
                rows = (row for item in enumerate(lines, number) for row in self._row(*item))
                values = np.concatenate([np.empty(0, np.int8), *map(_narrowed, rows)])
            yield values
            number += len(lines)

    def _regular(self, lines: list[str]) -> np.ndarray | None:
        if not self.width or len(lines[-1]) > 4 * _BLOCK:
            return None
        trailing = f" \t\n{self._separator or ''}"
        rows = [row for line in lines if (row := line.rstrip(trailing))]
        blank = len(lines) - len(rows)
        if self._layout.index:
            rows = [
                row.split(self._separator, 1)[-1] if len(row.split(self._separator, 1)) > 1 else "?" for row in rows
            ]
        text = "\n".join(rows)
        if not text or (self._layout.decimal_comma and ("." in text or self._separator == ",")):
            return None
        if self._layout.decimal_comma:
            rows = (text := text.replace(",", ".")).split("\n")
        with suppress(ValueError):
            values: np.ndarray = np.loadtxt(rows, _kind(text), None, self._separator, ndmin=2, quotechar='"')
            if values.shape == (len(rows), self.width) and not np.isinf(values).any():
                self.blank += blank
                return values.reshape(-1)
        return None

    def _row(self, number: int, line: str) -> Iterator[np.ndarray]:
        if not holds_cells(line):
            self.blank += 1
            return
        cells, count = 0, int(self._layout.index)
        for part in _parts(line):
            found = split(part, self._layout.delimiter)
            numbers = trimmed(found)[0 if cells else count :]
            if numbers and cells > count:
                raise self._refusal(number, count + 1, "")
            yield self._numbers(numbers, number, count + 1)
            cells, count = cells + len(found), count + len(numbers)
        width = count - self._layout.index
        self.width, self._first_cells = self.width or width, self._first_cells or cells
        if not width or (width != self.width and cells == self._first_cells):
            short = min(width, self.width) + self._layout.index
            raise self._refusal(number if width <= self.width else self._layout.first_line, short + 1, "")
        if width != self.width and not self.ragged:
            self.ragged = f"line {number} has {width} numbers, and the first has {self.width}"

    def _numbers(self, cells: list[str], number: int, first_column: int) -> np.ndarray:
        if not self._layout.decimal_comma:
            with suppress(ValueError, OverflowError):
                values: np.ndarray = np.array(cells, _kind("".join(cells)))
                if not np.isinf(values).any():
                    return values
        return np.array(
            [self._number(cell, number, column) for column, cell in enumerate(cells, first_column)], np.float64
        )

    def _number(self, cell: str, number: int, column: int) -> float:
        decimal, thousands = ",." if self._layout.decimal_comma else ".,"
        plain = cell.replace("\N{MINUS SIGN}", "-")
        if thousands in plain:
            if not re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", plain):
                raise self._refusal(number, column, cell)
            plain = plain.replace(thousands, "")
        with suppress(ValueError):
            if abs(value := float(plain.replace(decimal, "."))) != np.inf or "inf" in plain.lower():
                return value
        raise self._refusal(number, column, cell)

    def _refusal(self, number: int, column: int, cell: str) -> UsageError:
        if not cell:
            return UsageError(f"line {number}: the cell in column {column} is empty. Fill it in.")
        remedy = "Mend it"
        if re.search(r"\d[ij]\)?$", cell):
            remedy = "Complex values cannot be read; save real ones"
        elif number == self._layout.first_line:
            remedy += f", or if this line is no data, set {self._option}.skip={number}"
        elif "," in cell or ("." in cell and self._layout.decimal_comma):
            remedy += f", or set {self._option}.decimal"
        return UsageError(f"line {number}: {cell[:40]!r} is not a number that can be read (column {column}). {remedy}.")
