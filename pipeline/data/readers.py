"""Input files: `.npy`, `.npz`, Matrix Market, and anything else as delimited text."""

import re
from pathlib import Path

import numpy as np

from pipeline.data.layout import TextOptions
from pipeline.data.matrix_market import read_matrix_market
from pipeline.data.table import Table, require_memory
from pipeline.errors import UsageError, unknown
from pipeline.system.text import require_file


def read_table(path: Path, name: str, options: TextOptions) -> Table:
    """`FILE.npz:KEY` names an array; without it, that is the only one, or the one with the input's name."""
    file, key = path, ""
    if parts := re.fullmatch(r"(?i)(.*\.npz):(.+)", path.name):
        file, key = path.with_name(parts[1]), parts[2]
    try:
        require_file(file)
        with file.open("rb") as opened:
            start = opened.read(64)
        if start.startswith(b"\x93NUMPY") or file.suffix.lower() in (".npy", ".npz"):
            table = _read_numpy(file, key, name)
        elif b"%%matrixmarket" in start.lower() or file.name.lower().endswith((".mtx", ".mtx.gz")):
            table = read_matrix_market(file)
        else:
            from pipeline.data.text import read_delimited  # Arrow is slow to import

            table = read_delimited(file, name, options)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror or error}. Check the path.") from None
    if not table.values.size:
        raise UsageError(f"{file} holds no numbers. Check that it is the right file.")
    return table


def _read_numpy(path: Path, key: str, name: str) -> Table:
    remarks: tuple[str, ...] = ()
    try:
        with np.errstate(over="raise"):  # an absurd shape must not wrap round to a small one
            values = np.load(path, mmap_mode="r")
            if isinstance(values, np.lib.npyio.NpzFile):
                with values as archive:
                    key = key or (archive.files[0] if len(archive.files) == 1 else name)
                    if key not in archive.files:
                        raise UsageError(f"{path}: {unknown('array', key, archive)}. Name one like {path}:KEY.")
                    require_memory(path, (archive.zip.getinfo(f"{key}.npy").file_size,), 1)  # type: ignore[union-attr]
                    values, remarks = archive[key], (f"its array {key!r}",)
    except (OSError, UsageError):
        raise
    except Exception as error:  # NumPy parses a header as Python, so a damaged one fails in many ways
        cause = "pickles are never loaded" if "pickle" in str(error) or "objects" in str(error) else str(error)[:200]
        raise UsageError(f"{path} is not a plain NumPy file ({cause}). Save numbers with numpy.save.") from None
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise UsageError(f"{path} holds {values.dtype.name} values. Save real numbers.")
    return Table(path, values, remarks=remarks)
