"""Works out from a text file's first lines how it was saved: separators, decimal mark, titles, header and index."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import NonNegativeInt

from pipeline.errors import UsageError
from pipeline.schema.keys import Strict

DELIMITERS = {"semicolon": ";", "tab": "\t", "bar": "|", "comma": ",", "space": None}
_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?((\d+|\d{1,3}([.,]\d{3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|(?i:[-+]?(nan|inf|infinity))"
)
_MEANT_AS_DATA = re.compile(r"[-+.]*\d.*|(?i:#.*|n/?a|null|none|nan|[-?]?)")
_INDEX_NAMES = ("index", "idx", "id", "row", "no", "nr")
Rows = Sequence[list[str]]
Doubtful = Literal["header", "index"]


class TextOptions(Strict):
    """`read.*`. Unset, each is worked out from the file."""

    delimiter: Literal["comma", "semicolon", "tab", "space", "bar"] | None = None
    decimal: Literal["point", "comma"] | None = None
    skip: NonNegativeInt = 0
    header: bool | None = None
    index: bool | None = None


@dataclass(frozen=True)
class Layout:
    delimiter: str = "comma"
    decimal_comma: bool = False
    first_line: int = 1  # of the data
    index: bool = False
    doubt: Doubtful | None = None


def split(line: str, delimiter: str) -> list[str]:
    separator = DELIMITERS[delimiter]
    if '"' in line:
        (cells,) = csv.reader([line.strip(" \n")], delimiter=separator or " ", skipinitialspace=True)
    else:
        cells = line.split(separator if separator and separator in line else None)
    return [cell.strip() for cell in cells]


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def holds_cells(line: str) -> bool:
    """Not if it is empty or a comment. A spreadsheet's errors begin with # too."""
    text = line.strip(" \t\n,;|\x1a")
    return bool(text) and (text[0] != "#" or bool(re.match(r"#(N/A|[A-Z/0]+[!?]|#+[,;])", text)))


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _counts(cells: Sequence[str], start: int = 0) -> bool:
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells, start))


def _have_fractions(rows: Rows) -> bool:
    """As pandas writes floats, and as it never writes its labels."""
    return bool(rows) and not any(cell.lstrip("-").isdigit() for row in rows for cell in row)


def _delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """The one that leaves the largest share of numbers in the later lines, and in those that have no letters."""
    later = [line[:2000] for at, line in enumerate(lines) if at >= len(lines) // 2 or not re.search(r"[^\W\d]", line)]

    def share(delimiter: str) -> float:
        if (separator := DELIMITERS[delimiter]) and not any(separator in line for line in later):
            return -1
        cells = [cell for line in later for cell in split(line, delimiter) if cell]
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    best = max(DELIMITERS, key=share)
    is_padded = len({len(line.split()) for line in lines}) == 1 and any("\t\t" in line.strip() for line in lines)
    is_one_column = best == decimal == "comma" and '"' not in lines[-1]
    return "space" if (best == "tab" and is_padded) or is_one_column else best


def _decimal_comma(rows: Rows, delimiter: str, option: str) -> bool:
    def ambiguous(text: str, readings: str) -> UsageError:
        return UsageError(f"{text} may be {readings}. Set {option}.decimal=comma or =point.")

    if delimiter == "comma" and all(len(row) <= 2 and "".join(row).lstrip("-").isdigit() for row in rows):
        has_whole_numbers = 1 in map(len, rows[:-1])
        for row in rows:
            if len(row) == 2 and (has_whole_numbers or row[0] == "-0" or re.fullmatch(r"0\d+", row[1])):
                raise ambiguous(",".join(row), "one number or two")
        return False
    marks = ",." if delimiter == "semicolon" else ","  # where semicolons separate, a point may mark thousands
    marked = [cell for row in rows for cell in row if any(map(cell.count, marks)) and _NUMBER.fullmatch(cell)]
    telling = [cell for cell in marked if not re.fullmatch(r"\D?[1-9]\d{0,2}[,.]\d{3}", cell)]
    if marked and not telling:
        raise ambiguous(marked[0], "a fraction or thousands")
    return bool(telling) and bool(re.fullmatch(r"[^,]*,[^,.]*|[^,]*\.[^,]*\.[^,]*", telling[0]))


@dataclass(frozen=True)
class _Sample:
    """The first rows, as cells. `start` is the index of a row at which the data may begin."""

    rows: Rows
    options: TextOptions

    @cached_property
    def width(self) -> int:
        return Counter(map(len, reversed(self.rows[len(self.rows) // 2 :]))).most_common(1)[0][0]

    @cached_property
    def has_labels(self) -> bool:
        """Whether the rows begin with text, and go on with numbers."""
        firsts = [row[0] for row in self.rows if len(row) == self.width > 1 and _are_numbers(row[1:])]
        is_text = len(firsts) > 1 and all(firsts[1:]) and not any(map(_NUMBER.fullmatch, firsts))
        return bool(self.options.index) or is_text

    def is_numbered(self, start: int) -> bool:
        return self.width > 1 and any(_counts([row[0] for row in self.rows[start:]], first) for first in (0, 1))

    def is_text(self, at: int) -> bool:
        """A title or a header. A row of data with a slip in it is neither, and is refused later."""
        corner, *others = row = self.rows[at]
        if len(row) != self.width:
            return self.has_labels or not (_are_numbers(row) or (_are_numbers([corner]) and not self.options.header))
        if others and not corner and (_counts(others) or self.is_numbered(at + 1)):
            return True  # pandas leaves the corner above its index empty
        if not self.has_labels and not _MEANT_AS_DATA.fullmatch(corner) and _counts(others):
            return True
        if _are_numbers(row[self.has_labels :]):
            return False
        return bool(self.options.header) or not any(
            map(_MEANT_AS_DATA.fullmatch, others if self.has_labels or not corner else row)
        )

    def begins_with_header(self, start: int) -> bool | None:
        """Whether a row of numbers names the columns, as 0, 1, 2 does for pandas. None if that is in doubt."""
        top, *body = self.rows[start:]
        above = len(self.rows[start - 1]) if start else 0
        if above == self.width or self.options.header is not None:
            return bool(self.options.header) and not (start and above >= self.width - 1)
        if not (body and _counts(top)) or len(top) != self.width:
            return _counts(top) and len(top) == self.width - 1 and self.is_numbered(start + 1)
        if _have_fractions(body):
            return True if self.width > 1 else None
        return None if self.width > 2 and not _counts(body[0], self.width) else False

    def has_index(self, start: int) -> bool | None:
        """None if that is in doubt."""
        if self.options.index is not None:
            return self.options.index
        header, body = self.rows[start - 1] if start else [], self.rows[start:]
        corner = header[0].lower() if len(header) == self.width > 1 else None
        if self.has_labels or corner in ("", "unnamed: 0"):
            return True
        if not self.is_numbered(start):
            return False
        if len(header) == self.width - 1 > 1:
            return True
        stands_out = len(body) > 2 and _have_fractions([row[1:] for row in body])
        return None if corner in _INDEX_NAMES or stands_out else False


def find_layout(lines: dict[int, str], options: TextOptions, option: str) -> Layout:
    """`lines` are the first that hold cells, by their numbers. `option` is what messages call the options."""
    delimiter = options.delimiter or _delimiter([*lines.values()], options.decimal)
    rows = {number: row for number, line in lines.items() if (row := trimmed(split(line, delimiter)))}
    sample = _Sample([*rows.values()], options)
    if (start := next((at for at in range(len(rows)) if not sample.is_text(at)), None)) is None:
        return Layout(delimiter, first_line=min(lines))  # reading it names the first cell that is no number
    start += bool(header := sample.begins_with_header(start))
    index = sample.has_index(start)
    data = [row[bool(index) :] for row in sample.rows[start:]]
    decimal_comma = options.decimal == "comma" if options.decimal else _decimal_comma(data, delimiter, option)
    doubt: Doubtful | None = "header" if header is None else "index" if index is None else None
    return Layout(delimiter, decimal_comma, [*rows, max(rows) + 1][start], bool(index), doubt)
