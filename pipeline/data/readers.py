"""Input files: `.npy`, `.npz`, Matrix Market, and anything else as delimited text."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from pipeline.data.layout import TextOptions
from pipeline.data.table import Table, require_memory
from pipeline.errors import UsageError, unknown


def read_table(path: Path, name: str, options: TextOptions) -> Table:
    """`FILE.npz:KEY` names an array; without it, that is the only one, or the one with the input's name."""
    file, key = path, ""
    if parts := re.fullmatch(r"(?i)(.*\.npz):(.+)", path.name):
        file, key = path.with_name(parts[1]), parts[2]
    try:
        with file.open("rb") as opened:
            start = opened.read(14)
        if start.startswith(b"\x93NUMPY") or file.suffix.lower() == ".npy":
            table = _read_npy(file)
        elif file.suffix.lower() == ".npz":
            table = _read_npz(file, key, name)
        elif start.lower() == b"%%matrixmarket" or file.name.lower().endswith((".mtx", ".mtx.gz")):
            table = _read_matrix_market(file)
        else:
            from pipeline.data.text import read_delimited  # Arrow is slow to import

            table = read_delimited(file, name, options)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror or error}. Check the path.") from None
    if not table.values.size:
        raise UsageError(f"{file} holds no numbers. Check that it is the right file.")
    return table


def _require_real(path: Path, dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise UsageError(f"{path} holds {'pickled' if dtype.hasobject else dtype.name} values. Save real numbers.")


def _read_npy(path: Path) -> Table:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise UsageError(
            f"{path} is not a plain NumPy array ({error}). Pickles are never loaded; save numbers with numpy.save."
        ) from None
    _require_real(path, values.dtype)
    return Table(path, np.asarray(values))


def _read_npz(path: Path, key: str, name: str) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            keys = [member.removesuffix(".npy") for member in archive.namelist()]
            if (key := key or (keys[0] if len(keys) == 1 else name)) not in keys:
                raise UsageError(f"{path}: {unknown('array', key, keys)}. Name one like inputs.{name}={path}:KEY.")
            with archive.open(f"{key}.npy") as member:
                is_first_version = np.lib.format.read_magic(member) == (1, 0)
                header = (
                    np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = header(member)
                _require_real(path, dtype)
                require_memory(path, shape, dtype.itemsize)
                member.seek(0)
                return Table(path, np.lib.format.read_array(member), remarks=(f"its array {key!r}",))
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, KeyError) as error:
        raise UsageError(f"{path} is not a NumPy archive ({error}). Save it again with numpy.savez.") from None


def _read_matrix_market(path: Path) -> Table:
    from scipy import io  # slow to import

    try:
        rows, columns, entries, form, field, symmetry = io.mminfo(path)
        if field == "complex":
            raise UsageError(f"{path} holds complex values. Save real numbers.")
        require_memory(path, (rows, columns), 8)
        if entries > 2 * rows * columns:
            raise ValueError(f"{entries} entries cannot fit in {rows}x{columns}")
        matrix = io.mmread(path)
    except (ValueError, OverflowError, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is not valid Matrix Market: {str(error).rstrip('.')}. Mend the file.") from None
    values = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return Table(path, values, remarks=(f"Matrix Market {form} {field} {symmetry}",))
