"""Input files: `.npy` and delimited text."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.spec.dtypes import Array, DType
from pipeline.spec.errors import UsageError


@dataclass(frozen=True, eq=False)
class Table:
    """A file's numbers. Text with rows of different lengths has no shape, and serves only as a flat stream."""

    path: Path
    values: np.ndarray
    is_text: bool = False
    ragged: str = ""

    def shape(self, dimensions: int) -> tuple[int, ...]:
        if self.ragged:
            raise UsageError(f"{self.path}: {self.ragged}. Mend it, or give `size` to read a flat stream of numbers.")
        shape = self.values.shape
        return (self.values.size,) if dimensions == 1 and self.values.size in shape else shape

    def fit(self, array: Array, may_stream: bool) -> tuple[np.ndarray, str]:
        """The values as the array holds them, and an account of how they were read."""
        needed = "x".join(map(str, array.shape))
        if not (self.ragged and may_stream) and self.shape(len(array.shape)) == array.shape:
            return self._convert(self.values, array.dtype).reshape(array.shape), f"{needed} {array.dtype}"
        if not (self.is_text and may_stream):
            found = "x".join(map(str, self.values.shape))
            raise UsageError(f"{self.path} is {found}, but {array.name} must be {needed}. Check the files and `size`.")
        if self.values.size < array.count:
            raise UsageError(
                f"{self.path} has {self.values.size} numbers, but {array.name} ({needed}) needs {array.count}. "
                "Give a smaller `size`, or a longer file."
            )
        values = self._convert(self.values.reshape(-1)[: array.count], array.dtype).reshape(array.shape)
        return values, f"{needed} {array.dtype}, the first {array.count} of its {self.values.size} numbers as a stream"

    def _convert(self, values: np.ndarray, dtype: DType) -> np.ndarray:
        with np.errstate(all="ignore"):
            stored = dtype.cast(values)
            lost = stored != values if dtype.is_integer else np.isfinite(values) & ~np.isfinite(stored)
        if lost.any():
            place = np.unravel_index(lost.argmax(), lost.shape)
            raise UsageError(
                f"{self.path}: {dtype} cannot hold {values[place]}, at index {[int(i) for i in place]}. "
                "Choose another dtype, or scale the data."
            )
        return np.ascontiguousarray(stored)


def read_table(path: Path) -> Table:
    try:
        table = _read_npy(path) if path.suffix.lower() == ".npy" else _read_text(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    if not table.values.size:
        raise UsageError(f"{path} holds no numbers. Check that it is the right file.")
    return table


def _read_npy(path: Path) -> Table:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise UsageError(f"{path} is not a plain NumPy array ({error}). Save it again with numpy.save.") from None
    if values.dtype.kind not in "biuf":
        raise UsageError(f"{path} holds {values.dtype.name} values. Save real numbers.")
    return Table(path, np.asarray(values))


def _read_text(path: Path) -> Table:
    rows: list[np.ndarray] = []
    ragged = ""
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if not (line := line.strip().removesuffix(",")):
                continue
            try:
                rows.append(np.array(line.split("," if "," in line else None), np.float64))
            except ValueError as error:
                cell = re.sub(r".*?: ", "", str(error), count=1)[:40]
                raise UsageError(
                    f"{path}, line {number}: {cell} is not a number. Give comma-separated numbers."
                ) from None
            if len(rows[-1]) != len(rows[0]) and not ragged:
                ragged = f"line {number} has {len(rows[-1])} numbers, and the first has {len(rows[0])}"
    values = np.concatenate(rows) if ragged else np.array(rows)
    return Table(path, values, is_text=True, ragged=ragged)
