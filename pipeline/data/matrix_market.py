"""Reads Matrix Market. The text is checked first, for SciPy ignores what follows a number, and fills a short file."""

import gzip
import re
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np

from pipeline.data.table import Table, require_memory
from pipeline.errors import UsageError
from pipeline.system.text import decode

_VALUE = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][-+]?\d++)?|nan|inf|infinity)"


def read_matrix_market(path: Path) -> Table:
    from scipy import io  # slow to import

    try:
        text = decode(gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()).lower()
        header = re.findall(r"\A(?:[ \t]*(?:%.*)?\n)*+.*", text)[0].replace("%%matrixmarket", "%%MatrixMarket")
        rows, columns, entries, form, field, symmetry = io.mminfo(BytesIO(f"{header}\n".encode()))
        if field == "complex":
            raise UsageError(f"{path} holds complex values. Save real numbers.")
        require_memory(path, (rows, columns), 8)
        if symmetry != "general" and rows != columns:
            raise ValueError(f"a {symmetry} matrix cannot be {rows}x{columns}")
        if symmetry != "general" and form == "array":
            entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
        cells = [r"\+?\d++"] * (2 if form == "coordinate" else 0) + ([] if field == "pattern" else [_VALUE])
        body = _checked(text[len(header) :], header.count("\n") + 1, cells, entries)
        if field.endswith("integer") and re.search("[.en]", body):  # whatever the header says, 1.7 is not 1
            header = header.replace(field, "real", 1)
        matrix = io.mmread(BytesIO(f"{header}{body}\n".encode())) if rows * columns else np.empty(0)
        if isinstance(matrix, np.ndarray):
            return Table(path, matrix, remarks=(f"Matrix Market {form} {field} {symmetry}",))
        listed = np.zeros(matrix.shape, bool)
        listed[matrix.row[:entries], matrix.col[:entries]] = True  # the mirrored entries come after these
        if symmetry != "general" and np.triu(listed & listed.T, 1).any():
            raise ValueError(f"it lists both triangles, so its header should say general, not {symmetry}")
    except (ValueError, OverflowError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{path} is not valid Matrix Market: {str(error).rstrip('.')}. Mend the file.") from None
    return Table(path, matrix.toarray(), remarks=(f"Matrix Market {form} {field} {symmetry}",))


def _checked(body: str, size_line: int, cells: list[str], entries: int) -> str:
    """Gives the entries as SciPy can read them, if each line is one, and they are as many as the header says."""
    body, entry = re.sub("[%#].*", "", body).rstrip(), r"[ \t]++".join(cells)
    if bad := re.search(rf"\n(?![ \t]*+(?:{entry})?[ \t]*+(?:\n|\Z))(.*)", body):
        number = size_line + body.count("\n", 0, bad.end())
        raise ValueError(f"line {number}, {bad[1][:40]!r}, is not an entry of {len(cells)} plain numbers")
    lines = body.count("\n")
    found = lines - len(re.findall(r"\n[ \t]*(?=\n)", body))
    if found != entries:
        raise ValueError(
            f"it ends at line {size_line + lines} after {found} entries, but its header asks for {entries}"
        )
    return body.replace("d", "e").replace("+", "")
