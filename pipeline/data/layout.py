"""Works out from a text file's first lines how it was saved: separators, decimal mark, titles, header and index."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt

from pipeline.spec.errors import UsageError
from pipeline.spec.schema import Strict

DELIMITERS = {"semicolon": ";", "tab": "\t", "bar": "|", "comma": ",", "space": None}
_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?((\d+|\d{1,3}([.,]\d{3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|(?i:[-+]?(nan|inf|infinity))"
)
_MEANT_AS_DATA = re.compile(r"[-+.]*\d.*|(?i:#?n/?a|null|none|nan|[-?]?)")
_INDEX_NAMES = ("index", "idx", "id", "row", "no", "nr", "#")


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
    doubt: Literal["header", "index"] | None = None


def split(line: str, delimiter: str) -> list[str]:
    separator = DELIMITERS[delimiter]
    if '"' in line:
        return [
            cell.strip()
            for cell in next(csv.reader([line.strip(" \n")], delimiter=separator or " ", skipinitialspace=True))
        ]
    return [cell.strip() for cell in line.split(separator)] if separator and separator in line else line.split()


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def holds_cells(line: str) -> bool:
    return line.strip(" \t\n,;|\x1a")[:1] not in ("", "#")


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _counts(cells: Sequence[str], start: int = 0) -> bool:
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells, start))


def _have_fractions(rows: Sequence[Sequence[str]]) -> bool:
    """As pandas writes floats, and as it never writes its labels."""
    return bool(rows) and not any(cell.lstrip("-").isdigit() for row in rows for cell in row)


def _delimiter(lines: Sequence[str]) -> str:
    """The one that leaves the largest share of numbers in the later lines, and in those that have no letters."""
    later = [line[:2000] for at, line in enumerate(lines) if at >= len(lines) // 2 or not re.search(r"[^\W\d]", line)]

    def share(delimiter: str) -> float:
        if (separator := DELIMITERS[delimiter]) and not any(separator in line for line in later):
            return -1
        cells = [cell for line in later for cell in split(line, delimiter) if cell]
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    best = max(DELIMITERS, key=share)
    is_padded = len({len(line.split()) for line in lines}) == 1 and any("\t\t" in line.strip() for line in lines)
    return "space" if best == "tab" and is_padded else best


def _decimal_comma(rows: Sequence[list[str]], delimiter: str, option: str) -> bool:
    if delimiter == "comma" and all(len(row) <= 2 and "".join(row).lstrip("-").isdigit() for row in rows):
        pairs = [row for row in rows if len(row) == 2]
        odd = next((row for row in pairs if row[0] == "-0" or re.fullmatch(r"0\d+", row[1])), None)
        if odd := odd or (pairs and 1 in map(len, rows[:-1]) and pairs[0]) or None:
            raise UsageError(f"{','.join(odd)} may be one number or two. Set {option}.decimal=comma or =point.")
        return False
    marked = [cell for row in rows for cell in row if "," in cell and _NUMBER.fullmatch(cell)]
    telling = [cell for cell in marked if not re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}", cell)]
    if marked and not telling:
        raise UsageError(
            f"the comma in {marked[0]} may mark decimals or thousands. Set {option}.decimal=comma or =point."
        )
    return bool(telling) and telling[0].count(",") == 1 and "." not in telling[0].partition(",")[2]


def _leading_text(rows: Sequence[list[str]], width: int, labelled: bool, has_header: bool) -> int:
    """How many rows are titles or a header. A row of data with a slip in it is neither, and is refused later."""
    for count, row in enumerate(rows):
        names_columns = (
            len(row) == width > 1
            and not _NUMBER.fullmatch(row[0])
            and _counts(row[1:])
            and (not row[0] or not labelled or count == 0)
        )
        if names_columns or (
            len(row) == width > 1 and not row[0] and _counts([below[0] for below in rows[count + 1 :]])
        ):
            continue
        if _are_numbers(row[labelled:]) and (len(row) == width or not labelled):
            return count
        suspects = (
            row[not row[0] or labelled :]
            if len(row) == width
            else [cell for cell in row[:1] if cell and _are_numbers([cell])]
        )
        if not has_header and any(map(_MEANT_AS_DATA.fullmatch, suspects)):
            return count
    return len(rows)


def find_layout(lines: dict[int, str], options: TextOptions, option: str) -> Layout:
    """`lines` are the first that hold cells, by their numbers. `option` is what messages call the options."""
    delimiter: str = options.delimiter or _delimiter([*lines.values()])
    if (
        options.decimal == "comma"
        and not options.delimiter
        and delimiter == "comma"
        and '"' not in [*lines.values()][-1]
    ):
        delimiter = "space"
    table = {number: row for number, line in lines.items() if (row := trimmed(split(line, delimiter)))}
    rows = [*table.values()]
    width = Counter(map(len, reversed(rows[len(rows) // 2 :]))).most_common(1)[0][0] if rows else 0
    firsts = [row[0] for row in rows if len(row) == width > 1 and _are_numbers(row[1:])]
    labelled = options.index or (len(firsts) > 1 and all(firsts[1:]) and not any(map(_NUMBER.fullmatch, firsts)))
    start = _leading_text(rows, width, labelled, bool(options.header))
    if start == len(rows):
        return Layout(delimiter, first_line=min(table, default=1))  # reading it names the first cell that is no number

    doubt: Literal["header", "index"] | None = None
    if not (start and len(rows[start - 1]) == width):
        top, body = rows[start], rows[start + 1 :]
        numbers_columns = options.header is None and _counts(top) and len(body) > 0
        if options.header:
            start += not (start and len(rows[start - 1]) == width - 1)
        elif numbers_columns and len(top) == width - 1 and _counts([row[0] for row in body]):
            start += 1
        elif numbers_columns and len(top) == width:
            if _have_fractions(body) and width > 1:
                start += 1
            elif (width > 2 or _have_fractions(body)) and not _counts(body[0], width):
                doubt = "header"
    header, body = rows[start - 1] if start else [], rows[start:]
    numbered = any(_counts([row[0] for row in body], first) for first in (0, 1)) and width > 1
    corner = header[0].lower() if len(header) == width > 1 else None
    index = labelled or corner in ("", "unnamed: 0") or (numbered and len(header) == width - 1 > 1)
    if options.index is not None:
        index = options.index
    elif (
        numbered
        and not index
        and (corner in _INDEX_NAMES or (len(body) > 2 and _have_fractions([row[1:] for row in body])))
    ):
        doubt = "index"
    data = [row[index:] for row in body]
    decimal_comma = options.decimal == "comma" if options.decimal else _decimal_comma(data, delimiter, option)
    return Layout(delimiter, decimal_comma, [*table, max(table) + 1][start], index, doubt)
