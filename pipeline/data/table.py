"""A file's numbers, and how they become an input of a given shape and type."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from pipeline.data.chunks import pieces
from pipeline.errors import UsageError
from pipeline.schema.dtypes import Array, DType


def spelled(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def require_memory(path: Path, shape: tuple[int, ...], itemsize: int) -> None:
    """For the values as read, and as converted."""
    needed = 2 * math.prod(shape) * itemsize
    free = psutil.virtual_memory().available
    if needed > free:
        raise UsageError(
            f"{path} is {spelled(shape)}, which needs {needed:,} bytes of memory, and {free:,} are free. "
            "Use a smaller array."
        )


@dataclass(frozen=True)
class Doubt:
    """A row or column that may be data, or may be labels."""

    question: str
    part: str
    without: np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    values: np.ndarray
    is_text: bool = False
    ragged: str = ""  # such text has no shape, and serves only as a flat stream
    remarks: tuple[str, ...] = ()
    doubt: Doubt | None = None

    def shape(self, dimensions: int) -> tuple[int, ...]:
        if self.ragged:
            raise UsageError(f"{self.path}: {self.ragged}. Mend it, or give `size` to read a flat stream of numbers.")
        if self.doubt:
            raise UsageError(f"{self.path}: {self.doubt.question}")
        return _shape_as(self.values, dimensions)

    def fit(self, array: Array, may_stream: bool) -> tuple[np.ndarray, str]:
        """The values as the array holds them, and an account of how they were read."""
        needed, dimensions = spelled(array.shape), len(array.shape)
        values, remarks = self.values, list(self.remarks)
        if self.doubt and _shape_as(self.doubt.without, dimensions) == array.shape:
            values = self.doubt.without
            remarks.append(f"dropped {self.doubt.part}")
        elif self.ragged or _shape_as(values, dimensions) != array.shape:
            if self.doubt or not may_stream:
                self.shape(dimensions)  # for its more exact complaints
            if not (self.is_text and may_stream):
                raise UsageError(
                    f"{self.path} is {spelled(values.shape)}, but {array.name} must be {needed}. "
                    "Check the files and `size`."
                )
            if values.size < array.count:
                raise UsageError(
                    f"{self.path} has {values.size} numbers, but {array.name} ({needed}) needs {array.count}. "
                    "Give a smaller `size`, or a longer file."
                )
            remarks.append(f"the first {array.count} of its {values.size} numbers as a stream")
            values = values.reshape(-1)[: array.count]
        converted = self._convert(values.reshape(array.shape), array.dtype)
        return converted, ", ".join([f"{needed} {array.dtype}", *remarks])

    def _convert(self, values: np.ndarray, dtype: DType) -> np.ndarray:
        require_memory(self.path, values.shape, dtype.size)
        flat, stored = values.reshape(-1), np.empty(values.size, dtype.numpy)
        for piece in pieces(flat.size):
            with np.errstate(all="ignore"):
                given = flat[piece]
                stored[piece] = held = dtype.cast(given)
                lost = held != given if dtype.is_integer else np.isfinite(given) & ~np.isfinite(held)
            if lost.any():
                place = np.unravel_index(piece.start + lost.argmax(), values.shape)
                raise UsageError(
                    f"{self.path}: {dtype} cannot hold {values[place]}, at index {[int(i) for i in place]}. "
                    "Choose another dtype, or scale the data."
                )
        return stored.reshape(values.shape)


def _shape_as(values: np.ndarray, dimensions: int) -> tuple[int, ...]:
    """One row or one column passes for a vector."""
    return (values.size,) if dimensions == 1 and values.size in values.shape else values.shape
