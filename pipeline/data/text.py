"""Reads delimited text. Arrow splits and parses its cells, a block at a time."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from pipeline.data.layout import DELIMITERS, MASK, UNMASK, Layout, TextOptions, split
from pipeline.data.table import Doubt, Table, require_memory
from pipeline.errors import UsageError
from pipeline.system.text import decode

_BLOCK = 2**20  # characters
_BETWEEN_CELLS = " \t,;|"  # a line of nothing else is an empty row, whatever the delimiter
# A line that begins with # is a comment, unless it begins with an error such as #DIV/0! or #N/A.
_COMMENT = r"\n[ \t]*#(?!N/A|#*[,;]|[¡¿]?[^\W\da-z]([^\sa-z,;|]*[!?]|/\w)(?! *[^\W\d])).*"
_COMMENT_AMONG_LABELS = r'\n[ \t]*#(?!\S.*[,;|\t ]"?[-+.]*\d).*'  # with `index` set, #tag is a label too
_SIGNS = {"\N{MINUS SIGN}": "-", "\uff0d": "-", "\uff0e": ".", "D": "e", "d": "e"}  # with the full-width ones
_QUOTED_DELIMITER = r'"(?<![^\s,;|]")(?=(?:[^"\s,;|]|"")*+[\s,;|])(?P<cell>(?:[^"]|"")*+)"(?![^\s,;|])'


def read_delimited(path: Path, name: str, options: TextOptions) -> Table:
    require_memory(path, (path.stat().st_size // 4,), 8)
    comment = _COMMENT_AMONG_LABELS if options.index else _COMMENT
    text = _masked("\n" + decode(path.read_bytes()), comment)  # so that line N is what follows the Nth line break
    # If there seem to be only comments, every row may begin with an error.
    sample = _sample(text, comment, options.skip) or _sample(text, r"\n *#\s", options.skip)
    if not sample:
        return Table(path, np.empty(0))
    try:
        layout = Layout(sample, options, f"read.{name}")
        text = re.sub(comment, lambda found: _emptied(found, layout, options.skip), text)
        values, widths = _read_cells(text, layout)
        ragged, rows = _raggedness(text, layout, widths), np.count_nonzero(widths)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    above = {number: line.translate(UNMASK).strip() for number, line in sample.items() if number < layout.first_line}
    dropped = [f"line {number} ({line[:30]!r})" for number, line in above.items()]
    if layout.labels:
        dropped.append("the index column" if layout.labels == 1 else f"{layout.labels} columns of labels")
    if blank := text.count("\n", 0, -1) - text.count("\n".translate(MASK)) - rows - len(above):
        dropped.append(f"{blank} empty, skipped or comment lines")
    remarks = [f"{layout.delimiter}-separated"] if values.size > rows else []
    remarks += ["decimal commas"] if layout.decimal_comma else []
    remarks += [f"dropped {' and '.join(dropped)}"] if dropped else []
    values = values if ragged or not rows else values.reshape(rows, -1)
    return Table(path, values, True, ragged, tuple(remarks), _doubt(layout, values) if values.ndim == 2 else None)


def _masked(text: str, comment: str) -> str:
    """Hides the delimiters inside quotes. A line break there moves to the end of its row, to keep lines' numbers."""
    if '"' not in text:
        return text
    pattern, hidden_break = f"{comment}|{_QUOTED_DELIMITER}", "\n".translate(MASK)
    text = re.sub(pattern, lambda it: f'"{it["cell"].strip().translate(MASK)}"' if it["cell"] else it[0], text)
    return re.sub(f"{hidden_break}.*", lambda rest: rest[0] + "\n" * rest[0].count(hidden_break), text)


def _line(text: str, number: int) -> re.Match[str]:
    return next(islice(re.finditer(r"\n.*|\Z", text), number - 1, None))


def _sample(text: str, comment: str, skip: int) -> dict[int, str]:
    """Gives the first lines that hold cells, by their numbers."""
    lines: dict[int, str] = {}
    for number, line in enumerate(re.finditer(rf"\n(.{{0,{_BLOCK}}})", text), 1):
        if number > skip and line[1].strip(_BETWEEN_CELLS) and not re.match(comment, line[0]):
            lines[number] = line[1] if len(line[1]) < _BLOCK else re.sub(r"[^\s,;|]{0,40}$", "", line[1])
            if len(lines) == 100 or (len(lines) > 4 and sum(map(len, lines.values())) > _BLOCK):
                break
    return lines


def _emptied(comment: re.Match[str], layout: Layout, skip: int) -> str:
    line = comment[0].strip()
    if layout.could_be_row(_masked(line, _COMMENT)) and (number := comment.string.count("\n", 0, comment.end())) > skip:
        raise UsageError(
            f"line {number}: {line[:40]!r} may be a comment, or a row that begins with an error or a label. "
            f"Put a space after the # of a comment, mend an error, or for a label set {layout.key}.index=true."
        )
    return "\n"


def _blocks(text: str, layout: Layout) -> Iterator[str]:
    """Gives the data in runs of whole lines. A very long line, such as a vector's, is cut between two numbers."""
    separator = re.escape(DELIMITERS[layout.delimiter] or " ")
    gap = r"\n" if layout.labels else rf'\n|(?<=[\d"]){separator}(?= *[-+.\d"].*?{separator})'
    block = re.compile(rf"(?s:.{{0,{_BLOCK}}})\n|.{{1,{_BLOCK}}}.*?(?:{gap}|\Z)")
    return (found[0] for found in block.finditer(text, _line(text, layout.first_line).start() + 1))


def _split(lines: Any, separator: str | None) -> Any:
    if not separator:
        return compute.utf8_split_whitespace(compute.utf8_ltrim_whitespace(lines))
    has_separator = compute.match_substring(lines, separator)
    if has_separator.false_count:  # as in a file joined from two, one of them with spaces
        spaced = compute.replace_substring_regex(compute.utf8_ltrim_whitespace(lines), r"\s+", separator)
        lines = compute.if_else(has_separator, lines, spaced)
    return compute.split_pattern(compute.ascii_rtrim(lines, f'"{separator}'), separator)


def _read_cells(text: str, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Gives all the numbers, and each line's count of cells by the line's number."""
    separator, number = DELIMITERS[layout.delimiter], layout.first_line
    pieces, widths = [np.empty(0, bool)], np.zeros(text.count("\n") + 2, np.int32)
    for block in _blocks(text, layout):
        lines = compute.utf8_rtrim(compute.split_pattern([block], "\n").flatten(), f" \t\f\xa0{separator or ''}")
        is_row = compute.not_equal(compute.ascii_rtrim(lines, _BETWEEN_CELLS), "")
        numbers, rows = number + np.flatnonzero(is_row), _split(lines.filter(is_row), separator)
        data = compute.list_slice(rows, layout.labels) if layout.labels else rows
        cells = data.flatten()
        if (values := _parse(cells, layout)) is None:
            bad = bisect_left(range(len(cells)), True, key=lambda at: _parse(cells[: at + 1], layout) is None)
            row = data.value_parent_indices()[bad].as_py()
            column = layout.labels + widths[numbers[row]] + bad - data.offsets[row].as_py()
            raise _refusal(text, layout, numbers[row], column, cells[bad].as_py())
        pieces.append(values)
        widths[numbers] += compute.list_value_length(rows).to_numpy()
        number += block.count("\n")
    return np.concatenate(pieces), widths


def _raggedness(text: str, layout: Layout, widths: np.ndarray) -> str:
    """Says where the rows first differ in length, if they do. One that ends in an empty cell is refused."""
    first, labels, separator = layout.first_line, layout.labels, DELIMITERS[layout.delimiter]
    odd = int(np.argmax((widths > 0) & ((widths != widths[first]) | (widths <= labels))))
    if not odd:
        return ""
    short = odd if widths[odd] <= widths[first] else first
    if widths[short] <= labels or (separator and len({_line(text, at)[0].count(separator) for at in (first, odd)}) < 2):
        raise _refusal(text, layout, short, max(widths[short], labels), "")
    return f"line {odd} has {widths[odd] - labels} numbers, and the first has {widths[first] - labels}"


def _parse(cells: Any, layout: Layout) -> np.ndarray | None:
    """Gives the cells as numbers, or None if one is no number. Whole numbers stay exact, in the least memory."""
    cells = compute.utf8_trim(cells, ' \t\f\xa0"')
    characters = str(cells.buffers()[2] or b"", "utf-8")
    commas = "," + ",".translate(MASK)
    decimal, thousands = (commas, ".") if layout.decimal_comma else (".", commas)
    spellings = dict.fromkeys(thousands + " ".translate(MASK) + " \xa0\u202f'\u2019", "_") | dict.fromkeys(decimal, ".")
    digits = {} if characters.isascii() else {it: str(int(it)) for it in set(characters) if it.isdecimal()}
    for old, new in (spellings | digits | _SIGNS).items():
        if old != new and old in characters:
            cells, characters = compute.replace_substring(cells, old, new), characters.replace(old, new)
    if "_" in characters:
        is_grouped = compute.match_substring_regex(cells, r"^[-+]?[1-9]\d{0,2}(_\d{3})+(\.\d*)?$")
        cells = compute.if_else(is_grouped, compute.replace_substring(cells, "_", ""), cells)
    cells = compute.ascii_ltrim(cells, "+") if "+" in characters else cells
    for kind in ("float64",) if any(it in characters for it in ".eEnNxX") else ("int64", "uint64", "float64"):
        with suppress(pyarrow.ArrowInvalid):
            values = cells.cast(kind).to_numpy()
            if kind == "int64":
                return values.astype(np.min_scalar_type(min(values.min(initial=0), ~values.max(initial=0))))
            overflowed = np.isinf(values).any() and np.isinf(values).sum() > characters.lower().count("inf")
            return None if overflowed else values.copy()  # Arrow would keep its memory
    return None


def _refusal(text: str, layout: Layout, number: int, column: int, cell: str) -> UsageError:
    cell = cell.strip(' \t"').translate(UNMASK)
    if "\0" in text[:4096]:
        return UsageError("it is not text. Give .npy, .npz, Matrix Market, or CSV in UTF-8.")
    advice = layout.remedy(cell, split(_line(text, number)[0][1:_BLOCK], layout.delimiter), number)
    place = f"column {column + 1}"
    fault = f"{cell[:40]!r} is not a number that can be read ({place})" if cell else f"the cell in {place} is empty"
    return UsageError(f"line {number}: {fault}. {advice}")


def _doubt(layout: Layout, values: np.ndarray) -> Doubt | None:
    if layout.doubtful_header:
        question = f"line {layout.first_line} may be data or the header. Set {layout.key}.header=true or =false."
        return Doubt(question, f"line {layout.first_line}", values[1:])
    last = layout.labels + layout.doubtful_labels
    part = "the first column" if last == 1 else f"the columns up to number {last}"
    answers = "true or =false" if last == 1 else f"{last} or ={layout.labels}"
    question = f"{part} may be data or labels. Set {layout.key}.index={answers}."
    return Doubt(question, part, values[:, layout.doubtful_labels :]) if layout.doubtful_labels else None
