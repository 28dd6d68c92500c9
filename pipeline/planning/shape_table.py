"""`size=FILE.csv`: a table with a row for each shape, a column for each size, and perhaps the shapes' names."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.code.files import read_text
from pipeline.data.layout import DELIMITERS
from pipeline.errors import UsageError
from pipeline.schema.keys import Op
from pipeline.schema.sizes import parse_extent, parse_size

Lines = Iterator[tuple[int, list[str]]]  # each line's number and cells


class NamedShape:
    """A value of `size` that comes from a table. OmegaConf would take a dataclass apart."""

    def __init__(self, size: str, name: str, notice: str = "") -> None:
        self.size, self.name, self.notice = size, name, notice

    def __str__(self) -> str:
        return self.size

    def __repr__(self) -> str:
        return f"NamedShape({self.size!r}, {self.name!r})"


def names_a_table(size: object) -> bool:
    """Whether a value of `size` is a path. A file may well be called 1024, but then that is the number."""
    if not isinstance(size, str) or re.fullmatch(r"(?i)[-+\d\s.ekmgx\N{MULTIPLICATION SIGN}]+", size):
        return False
    return bool(re.search(r"(?i)/|\.[a-z]{2,}$", size)) or os.path.isfile(size)  # noqa: PTH113 (never raises)


class ShapeTable:
    """The rows of a file for one operation. A column named in `overridden` gives way to the sweep's own value."""

    def __init__(self, path: Path, op: Op, overridden: Collection[str]) -> None:
        self._path, self._op = path, op
        self._keys = [*op.sizes, *op.options, *op.scalars, "dtype", "name", "size"]
        text = read_text(path)
        if "\0" in text:
            raise UsageError(f"{path} is not text. Save the table as CSV.")
        try:
            self._delimiter, header, lines = self._find_header(text)
            self._columns = self._match(header)
            rows = [self._row(number, cells) for number, cells in lines if self._is_data(cells, header)]
        except csv.Error as error:
            raise UsageError(f"{path} cannot be read as a table: {error}. Check its quotes.") from None
        if not rows:
            raise UsageError(f"{path} has no shapes. Add a row for each below the header.")
        if len(rows) > 2 and re.fullmatch(r"(?i)(grand )?totals?:?", rows[-1][0]):
            raise UsageError(f"{path}: its last row, {rows[-1][0]!r}, may add up the others. Delete or rename it.")
        # Layers of one shape are one trial, under all their names.
        self._names: dict[tuple[tuple[str, Any], ...], dict[str, None]] = {}
        for name, values in rows:
            kept = tuple(item for item in values.items() if item[0] not in overridden)
            self._names.setdefault(kept, {})[name] = None
        ignored = [repr(cell) for cell, key in zip(header, self._columns, strict=True) if cell and not key]
        self._notice = f"Read {len(rows)} {'shape' if len(rows) == 1 else 'shapes'} from {path}"
        self._notice += f", {len(self._names)} of them distinct" if len(self._names) < len(rows) else ""
        self._notice += f"; columns not used: {', '.join(ignored)}." if ignored else "."

    def applied_to(self, config: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The configuration once for each distinct row."""
        for values, names in self._names.items():
            own = {key: value for key, value in config.items() if key != "size"} | dict(values)
            if missing := [size for size in self._op.sizes if size not in own]:
                raise UsageError(
                    f"{self._path} has no column {missing[0]}. Add one, or set {missing[0]}= for all rows."
                )
            size = "x".join(str(own.pop(size)) for size in self._op.sizes)
            yield own | {"size": NamedShape(size, " / ".join(filter(None, names)), self._notice)}

    def _key(self, cell: str) -> str:
        """What a header's cell stands for, in any case. numpy.savetxt puts a # before the first."""
        word = cell.lstrip("# ")
        return word if word in self._keys else next((key for key in self._keys if key.lower() == word.lower()), "")

    def _find_header(self, text: str) -> tuple[str, list[str], Lines]:
        """The line, and the delimiter, that name the most sizes. Titles and notes may come before it."""
        found = []
        for delimiter in (mark or " " for mark in DELIMITERS.values()):
            for number, cells in _lines(text, delimiter):
                if number > 100:
                    break
                keys = set(map(self._key, cells))
                if count := len(keys & self._op.sizes.keys()) or 0.5 * ("size" in keys):
                    # A title such as "Shapes by m n k" names them too, if it is split at spaces.
                    found.append((delimiter != " " or all(map(self._key, cells[:2])), count, number, delimiter, cells))
        if not found:
            wanted = ",".join(["name", *self._op.sizes])
            raise UsageError(f"{self._path} has no header with the sizes of {self._op.name}. Begin it with {wanted}")
        *_, start, delimiter, header = max(found, key=lambda it: (*it[:2], len(it[4]) > 1, it[4][0][:1] != "#", -it[2]))
        header = header[1:] if delimiter == " " and header[0] == "#" else header
        return delimiter, header, (line for line in _lines(text, delimiter) if line[0] > start)

    def _match(self, header: list[str]) -> list[str]:
        columns = list(map(self._key, header))
        if self._op.sizes.keys() <= set(columns) and "size" not in self._op.sizes:  # it may then count bytes
            columns = ["" if key == "size" else key for key in columns]
        for key in filter(None, columns):
            if columns.count(key) > 1:
                raise UsageError(f"{self._path} has two columns {key}. Delete or rename one.")
        return columns

    def _is_data(self, cells: list[str], header: list[str]) -> bool:
        """Comments, Markdown's rules and fences, and the header of a second file that was appended are not."""
        is_comment = cells[0] == "#" or (cells[0].startswith("#") and (len(cells) == 1 or cells[0][1] in "# "))
        return not (is_comment or cells == header or all(re.fullmatch(r"[-:=+]*|```.*", cell) for cell in cells))

    def _row(self, number: int, cells: list[str]) -> tuple[str, dict[str, Any]]:
        place, values = f"{self._path}, line {number}", dict[str, Any]()
        if len(cells) > len(self._columns):
            raise UsageError(
                f"{place} has {len(cells)} cells, and the header has {len(self._columns)}. "
                f"Put quotes round a name or number with {self._delimiter!r} in it."
            )
        given = dict(zip(self._columns, cells + [""] * len(self._columns), strict=False))
        name = " ".join(given.pop("name", "").split())
        for key, cell in given.items():
            if key in self._op.sizes:
                values[key] = self._extent(f"{place}, column {key}", cell)
            elif key == "size":
                try:
                    values = parse_size(cell, list(self._op.sizes)) | values
                except UsageError as error:
                    raise UsageError(f"{place}: {error}") from None
            elif key and cell:
                values[key] = _number(f"{place}, column {key}", cell) if key in self._op.scalars else cell.lower()
        return name, values

    def _extent(self, place: str, cell: str) -> int:
        if not cell:
            raise UsageError(f"{place} is empty. Fill it in, or begin the line with '# ' to leave it out.")
        is_thousands = self._delimiter == "," and "," in cell
        if re.fullmatch(r"0\d\d", cell) or (re.fullmatch(r"\d{1,3}[.,]000", cell) and not is_thousands):
            raise UsageError(f"{place}: {cell} may or may not hold thousands. Write sizes in plain digits.")
        is_grouped = re.fullmatch(r"[1-9]\d{0,2}([.,'_\s\u2019])\d{3}(\1\d{3})*", cell)
        return parse_extent(place, re.sub(r"\D", "", cell) if is_grouped else cell.replace(",", "."))


def _lines(text: str, delimiter: str) -> Lines:
    """The lines that have cells, without the empty ones at their ends."""
    rows = csv.reader(
        io.StringIO(text.replace("\t", " ") if delimiter == " " else text), delimiter=delimiter, skipinitialspace=True
    )
    for row in rows:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield rows.line_num, cells


def _number(place: str, cell: str) -> float:
    try:
        return int(cell) if re.fullmatch(r"[-+]?\d+", cell) else float(cell.replace(",", "."))
    except ValueError:
        raise UsageError(f"{place}: {cell!r} is not a number. Write it like 0.5 or 1e-5.") from None
