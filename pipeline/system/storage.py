"""Writes files so that none is ever seen half-written."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` if the block succeeds."""
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    temporary.unlink(missing_ok=True)  # a link of that name would be written through
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def _inert(cell: object) -> object:
    """Spreadsheets run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in (header, *rows))
    write_text(path, text.getvalue())


def read_csv(path: Path) -> list[dict[str, str]]:
    """Reads the whole rows of a table that `write_csv` wrote, which may be missing or cut short."""
    if not path.is_file():
        return []
    text = path.read_text(encoding="utf-8", errors="replace")
    try:
        header, *rows = csv.reader(io.StringIO(text[: text.rfind("\n") + 1]))
    except (csv.Error, ValueError):
        return []
    return [dict(zip(header, row, strict=True)) for row in rows if len(row) == len(header)]
