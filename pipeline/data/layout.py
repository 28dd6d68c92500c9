"""Works out from a text file's first rows how it was saved: delimiter, decimal mark, titles, header and labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal

from pydantic import NonNegativeInt

from pipeline.errors import UsageError
from pipeline.schema.keys import Strict

DELIMITERS = {"semicolon": ";", "tab": "\t", "bar": "|", "comma": ",", "space": None}
# Control characters stand in for the delimiters inside quotes, so that a row can be split at all that are left.
MASK = str.maketrans(", \t;|\n", "\1\2\3\4\5\6")
UNMASK = {mask: delimiter for delimiter, mask in MASK.items()}
_NUMBER = re.compile(
    r"(?i)[-+\u2212]?(((\d+|\d{1,3}([.,' \xa0\u202f\u2019]\d{3})+)([.,]\d*)?|[.,]\d+)([ed][-+]?\d+)?|nan|inf|infinity)"
)
# What stands in the place of a number, and so is no label.
_SPOILED = re.compile(
    r"#[¡¿]?[^\W\da-z][^\da-z=:,;]+(0!)?|#\S*[!?]|#N/A.*|##+|#Error|[A-Z][a-z]+ ?:[57]\d\d"  # a spreadsheet's error
    r"|(?i:n[/.]?a\.?|<na>|null|none)|[-?.\u2013]*"  # a missing value
    r"|-?[$€£¥<>] ?[-\d.,]+|[-\d.,]+\s?[-%$€£]|\([\d,]+\.\d+\)"  # an amount, or a bound
    r"|\(?[-\d.e]+[-+][-+\d.e]+[ij]\)?|-?\d*\.[-+\de]*f"  # complex, or a float as C writes it
)
_HEADING = re.compile(r"##+|#(?!NV$|YOK$|SAKNAS$|PUUTTUU$)[A-Z ]+")  # those four are #N/A in other languages
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|idx|index|key|no|nr)\.?|row|label|name|#|)|.*[a-z]I[dD]")
_ONE_OR_TWO = re.compile(r"(?i)([^,]*\s)?[-+]?\d+(,\d+(e[-+]?\d+)?)?")  # a decimal comma, or two columns
_LIKELY_ONE = re.compile(r"(?i)^-0,|\s[-+]\d+,|,0\d|,\d\d+e")
Rows = Sequence[list[str]]


class TextOptions(Strict):
    """The keys `read.*`. One that is not set is worked out from the file."""

    delimiter: Literal["comma", "semicolon", "tab", "space", "bar"] | None = None
    decimal: Literal["point", "comma"] | None = None
    skip: NonNegativeInt = 0
    header: bool | None = None
    index: bool | NonNegativeInt | None = None  # how many columns of labels come first


def split(line: str, delimiter: str) -> list[str]:
    """Gives the cells of a line, without the empty ones that trailing separators leave."""
    separator = DELIMITERS[delimiter]
    is_spaced = not separator or (separator not in line and _are_numbers(line.split()))
    cells = line.rstrip(f' \t"{separator or ""}').split(None if is_spaced else separator)
    return [cell.strip().strip('"').translate(UNMASK) for cell in cells] or [""]


def _leading(truths: Iterable[object]) -> int:
    return len(list(takewhile(bool, truths)))


def _are_numbers(cells: Iterable[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _are_names(cells: Iterable[str]) -> bool:
    return not any(re.match(r"[-+.]*\d|#", it) or _NUMBER.fullmatch(it) or _SPOILED.fullmatch(it) for it in cells)


def _counts(cells: Sequence[str], start: int = 0) -> bool:
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells, start))


def _are_numbered(rows: Rows) -> bool:
    return any(_counts([row[0] for row in rows], first) for first in (0, 1))


def _have_fractions(rows: Rows) -> bool:
    """Whether no cell is written as a whole number. pandas writes floats so, and never its labels."""
    return bool(rows) and not any(cell.lstrip("-").isdigit() for row in rows for cell in row)


def _resemble_ids(cells: Sequence[str], beside: Rows) -> bool:
    """Whether the cells are distinct years, or distinct long whole numbers among fractions."""
    pattern = r"\d{3,}" if _have_fractions(beside) else r"(19|20)\d\d"
    return len({cell for cell in cells if re.fullmatch(pattern, cell)}) == len(cells) > 1


def _delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """Picks the delimiter that leaves the largest share of numbers in the later lines, and in those with no letters."""
    later = [line[:2000] for at, line in enumerate(lines) if at >= len(lines) // 2 or not re.search(r"[^\W\d]", line)]

    def share(delimiter: str) -> float:
        if not any((DELIMITERS[delimiter] or "") in line for line in later):
            return -1
        cells = [cell for line in later for cell in split(line, delimiter) if cell]
        # A space more likely separates two numbers than groups thousands.
        return sum(0.9 if " " in cell else 1 for cell in cells if _NUMBER.fullmatch(cell)) / max(len(cells), 1)

    best = max(DELIMITERS, key=share)
    is_padded = len({len(line.split()) for line in lines}) == 1 and any("\t\t" in line.strip() for line in lines)
    is_one_column = best == decimal == "comma" and '"' not in lines[-1]
    return "space" if (best == "tab" and is_padded) or is_one_column else best


class Layout:
    """Where a file's numbers are. `lines` are its first that hold cells, and messages call the options `key`."""

    def __init__(self, lines: dict[int, str], options: TextOptions, key: str) -> None:
        self.key, self._options = key, options
        self.delimiter = options.delimiter or _delimiter([*lines.values()], options.decimal)
        rows = [split(line, self.delimiter) for line in lines.values()]
        self.width = Counter(map(len, reversed(rows[len(rows) // 2 :]))).most_common(1)[0][0]
        firsts = [row[0] for row in rows if len(row) == self.width > 1 and _are_numbers(row[1:])]
        are_spoiled = all(map(_SPOILED.fullmatch, firsts[any(_counts(row[1:]) for row in rows[:1]) :]))
        has_labels = len(firsts) > 1 and not are_spoiled and not any(map(_NUMBER.fullmatch, firsts))
        self.labels = int(has_labels if options.index is None else options.index)  # the columns before the numbers
        start = _leading(self._is_text(row, rows[at + 1 :]) for at, row in enumerate(rows))
        self._is_all_text = start == len(rows)
        start %= len(rows)  # if all is text, reading from the first row names a cell that is no number
        is_header = self._is_header(rows[start - 1] if start else [], rows[start:])
        start += bool(is_header)
        self.first_line = [*lines, max(lines) + 1][start]
        self.doubtful_header, self.doubtful_labels = is_header is None, 0
        if options.index is None and self.width > 1:
            self.labels, self.doubtful_labels = self._count_labels(rows[start - 1] if start else [], rows[start:])
        self.decimal_comma = self._has_decimal_comma(rows[start:])

    def _is_text(self, row: list[str], below: Rows) -> bool:
        """Whether a row is a title or a header. A row of data with a slip in it is neither, and is refused later."""
        corner, *others = row
        if len(row) != self.width:
            return self.labels > 0 or not (_are_numbers(row) or (_are_numbers([corner]) and not self._options.header))
        if self.delimiter == "bar" and re.fullmatch("[-:]{3,}", "".join(row)):
            return True  # the rule under the header of a Markdown table
        if others and not corner and (_counts(others) or _are_numbered(below)):
            return True  # pandas leaves the corner above its index empty
        if _are_numbers(row[self.labels :]):
            return False
        unnamed = _leading(not cell for cell in row) if self.labels else corner in ("", "#") and self.width > 1
        names = row[max(self.labels, unnamed) :]
        return bool(self._options.header) or _are_names(names) or (_are_names([corner]) and _counts(others))

    def _is_header(self, above: list[str], rows: Rows) -> bool | None:
        """Whether the first row of numbers names the columns, as 0, 1, 2 does for pandas. None if that is in doubt."""
        top, *body = (row[self.labels :] for row in rows)
        if len(above) == self.width or self._options.header is not None:
            return bool(self._options.header) and not (above and len(above) >= self.width - 1)
        if len(rows[0]) != self.width or not body:
            return _counts(top) and len(top) == self.width - 1 and _are_numbered(rows[1:])
        if self.labels:
            is_corner = _ID_NAME.fullmatch(rows[0][0]) or (_are_numbers(rows[1][:1]) and _are_names(rows[0][:1]))
            counts_up = (_counts(top) or _counts(top, 1)) and len(top) > 1 and _have_fractions(body)
            return None if is_corner or counts_up or _resemble_ids(top, body) else False
        if _counts(top) and _have_fractions(body):
            return True if self.width > 1 else None
        return None if _counts(top) and self.width > 2 and not _counts(body[0], self.width) else False

    def _count_labels(self, header: list[str], body: Rows) -> tuple[int, int]:
        """How many columns hold labels for sure, and how many more may."""
        names = header if len(header) == self.width else []
        is_unnamed = bool(names) and names[0].lower() in ("", "unnamed: 0")  # as pandas writes its index
        is_left_out = len(header) == self.width - 1 > 1  # as R writes it
        sure = int(self.labels or is_unnamed or (is_left_out and _are_numbered(body)))
        are_whole = [all("".join(row[at : at + 1]).isdigit() for row in body) for at in range(len(names))]
        ids = _leading(are_whole[at] and _ID_NAME.fullmatch(names[at]) for at in range(sure, len(names) - 1))
        if sure or ids:
            return sure, ids
        others = [row[1:] for row in body]
        counts_up = _are_numbered(body) and len(body) > 2 and _have_fractions(others)
        is_titled = is_left_out or bool(names and re.match(r"\D{3}", names[0]))
        return 0, int(counts_up or (is_titled and _resemble_ids([row[0] for row in body], others)))

    def _has_decimal_comma(self, rows: Rows) -> bool:
        if self._options.decimal:
            return self._options.decimal == "comma"
        advice = f"Set {self.key}.decimal=comma or =point."
        has_bare_comma = self.delimiter == "comma" and any(len(row) > 1 for row in rows)
        if has_bare_comma and all(_ONE_OR_TWO.fullmatch(",".join(row)) for row in rows):
            has_whole_numbers = 1 in map(len, rows[:-1])
            for row in rows:
                if len(row) == 2 and (has_whole_numbers or _LIKELY_ONE.search(",".join(row))):
                    raise UsageError(f"{','.join(row)} may be one number or two. {advice}")
            return False
        marks = ",." if self.delimiter == "semicolon" else ","  # where semicolons separate, a point may mark thousands
        cells = (cell for row in rows for cell in row[self.labels :])
        marked = [cell for cell in cells if any(map(cell.count, marks)) and _NUMBER.fullmatch(cell)]
        telling = [cell for cell in marked if not re.fullmatch(r"\D?[1-9]\d{0,2}[,.]\d{3}", cell)]
        if marked and not telling:
            raise UsageError(f"{marked[0]} may be a fraction or thousands. {advice}")
        return bool(telling) and bool(re.fullmatch(r"[^,]*,[^,.]*|[^,]*\.[^,]*\.[^,]*", telling[0]))

    def could_be_row(self, comment: str) -> bool:
        """Whether a line that begins with # has the shape of a row. No list could hold the errors of every language."""
        if re.match(r"#+ +[^\W\d]|#\w+: ", comment):
            return False
        first, *others = cells = split(comment, self.delimiter)
        is_error = _SPOILED.fullmatch(first) and (others or not _HEADING.fullmatch(first))
        is_label = len(cells) == self.width > 1 and (self.labels or self._is_all_text) and re.match(r"#\S", first)
        ends_as_row = _NUMBER.fullmatch(cells[-1]) or _SPOILED.fullmatch(cells[-1])
        is_wide = len(cells) >= self.width or comment[-1] == DELIMITERS[self.delimiter]  # the last cells may be empty
        return bool((is_error or is_label) and ends_as_row) and is_wide

    def remedy(self, cell: str, row: list[str], number: int) -> str:
        """Says what to do about a cell that is no number."""
        if re.search(r"\d[ij]\)?$", cell):
            return "Complex values cannot be read; save real ones."
        if cell.startswith("#"):
            return "Mend the error, or put a space after the # of a comment."
        advice = "Mend it." if cell else "Fill it in."
        labels = len(row) - _leading(map(_NUMBER.fullmatch, reversed(row)))
        if re.fullmatch(r"[-+\d.,]*[.,]\d+", cell):
            advice += f" If the decimal mark was mistaken, set {self.key}.decimal."
        elif self.labels < labels < len(row) and cell:
            advice += f" If labels reach to column {labels}, set {self.key}.index={'true' if labels == 1 else labels}."
        elif labels == len(row) > 1 and _are_names([cell]):
            advice += " If the column holds labels, delete it."
        if number == self.first_line and labels == 1 and "".join(row[1:]).isdigit() and not self._options.header:
            advice += f" If this line is a header, set {self.key}.header=true."
        elif number == self.first_line and labels == len(row):
            advice += f" If this line is no data, set {self.key}.skip={number}."
        return advice
