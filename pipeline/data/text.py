"""Reads delimited text a block at a time: by Arrow where the block is regular, and otherwise cell by cell."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow
from pyarrow import compute

from pipeline.data.layout import DELIMITERS, Layout, TextOptions, find_layout, holds_cells, split, trimmed
from pipeline.data.table import Doubt, Table, require_memory
from pipeline.errors import UsageError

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
            values = _joined(parser.blocks(file))
        except (UsageError, csv.Error) as error:
            raise UsageError(f"{path}: {error}") from None
    remarks = tuple(_remarks(layout, sample, parser))
    if parser.ragged or not parser.width:
        return Table(path, values, True, parser.ragged, remarks)
    values = values.reshape(-1, parser.width)
    return Table(path, values, True, "", remarks, _doubt(layout, values, option))


def _remarks(layout: Layout, sample: dict[int, str], parser: "_Parser") -> Iterator[str]:
    if parser.width > 1:
        yield f"{layout.delimiter}-separated"
    if layout.decimal_comma:
        yield "decimal commas"
    dropped = [f"line {at} ({line.strip()[:30]!r})" for at, line in sample.items() if at < layout.first_line]
    blank = parser.blank + layout.first_line - 1 - len(dropped)
    dropped += ["the index column"] * layout.index + [f"{blank} empty, skipped or comment lines"] * bool(blank)
    if dropped:
        yield f"dropped {' and '.join(dropped)}"


def _doubt(layout: Layout, values: np.ndarray, option: str) -> Doubt | None:
    if not (role := layout.doubt):
        return None
    part = f"line {layout.first_line}" if role == "header" else "the first column"
    question = f"{part} counts upwards, so it may be data or the {role}. Set {option}.{role}=true or =false."
    return Doubt(question, part, values[1:] if role == "header" else values[:, 1:])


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
        usual = " " if re.search(r"\d +[-\d]", line[:_BLOCK]) else ","
        separator = next((mark for mark in ";\t|" if mark in line), usual)
        while (end := line.find(separator, start + _BLOCK)) > 0:
            yield line[start:end]
            start = end + 1
    yield line[start:]


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Small integers take two characters of a file, and would take eight bytes of memory."""
    if values.dtype.kind != "i" or not values.size:
        return values.copy()  # Arrow would keep its memory
    return values.astype(np.min_scalar_type(min(int(values.min()), -int(values.max()) - 1)))


def _joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Frees each block as it goes, where `concatenate` would hold everything twice."""
    kept = list(map(_narrowed, blocks))
    values = np.empty(
        end := sum(block.size for block in kept), np.result_type(np.int8, *{block.dtype for block in kept})
    )
    while kept:
        block = kept.pop()
        values[end - block.size : end] = block
        end -= block.size
    return values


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
                values = _joined(rows)
            yield values
            number += len(lines)

    def _regular(self, lines: list[str]) -> np.ndarray | None:
        if not self.width or len(lines[-1]) > 4 * _BLOCK:
            return None
        rows = compute.ascii_rtrim(pyarrow.array(lines), f" \t\n{self._separator or ''}")
        rows = rows.filter(compute.not_equal(rows, ""))
        if (values := self._at_once(rows, self._layout.index, None if self.ragged else self.width)) is not None:
            self.blank += len(lines) - len(rows)
        return values

    def _at_once(self, rows: Any, has_index: bool, width: int | None) -> np.ndarray | None:
        """None unless every row is plain numbers, of this width."""
        if self._layout.decimal_comma:
            if self._separator == "," or compute.any(compute.match_substring(rows, ".")).as_py():
                return None
            rows = compute.replace_substring(rows, ",", ".")
        rows = compute.ascii_trim(rows, " ")
        table = (
            compute.split_pattern(rows, self._separator) if self._separator else compute.ascii_split_whitespace(rows)
        )
        if width and (compute.list_value_length(table).to_numpy() != width + has_index).any():
            return None
        cells = compute.ascii_trim((compute.list_slice(table, 1) if has_index else table).flatten(), ' \t\n"')
        for kind in ("int64", "float64"):  # integers beyond 2^53 would not survive as floats
            with suppress(pyarrow.ArrowInvalid):
                cells[:8].cast(kind)  # a cast that fails is slow, for it goes on to the end
                values: np.ndarray = cells.cast(kind).to_numpy()
                return None if np.isinf(values).any() else values
        return None

    def _row(self, number: int, line: str) -> Iterator[np.ndarray]:
        if not holds_cells(line):
            self.blank += 1
            return
        cells, count = 0, int(self._layout.index)
        for part in _parts(line):
            if cells >= count > 1 and (plain := self._at_once(pyarrow.array([part]), False, None)) is not None:
                yield plain
                cells, count = cells + plain.size, count + plain.size
                continue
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
        with suppress(ValueError, OverflowError):
            return np.array(cells, np.int64)
        return np.array([self._number(cell, number, column) for column, cell in enumerate(cells, first_column)])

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
