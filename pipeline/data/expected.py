"""What an output should be, and how far from it a correct kernel may land."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pipeline.data.chunks import map_chunks, pieces, same_bytes
from pipeline.schema.dtypes import DType

_REMEMBERED_BYTES = 2**25


@dataclass
class Expected:
    """An output's true values. An element may be off by `relative * |value| + absolute`; with neither, it is exact.

    `tolerance` is the sum of the factors in that bound. Errors are reported on the same scale: an element that
    uses half of its allowance has an error of half the tolerance.
    """

    values: np.ndarray
    dtype: DType
    tolerance: float = 0
    relative: float = 0
    absolute: np.ndarray | float = 0
    masked: np.ndarray | None = None  # elements that may hold anything
    _accepted: tuple[np.ndarray, float] | None = field(default=None, init=False)  # the last right answer, and its error

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + np.asarray(self.absolute).nbytes

    @property
    def is_exact(self) -> bool:
        return not (self.relative or isinstance(self.absolute, np.ndarray) or self.absolute)

    @cached_property
    def has_nan(self) -> bool:
        flat = self.values.reshape(-1)
        return not self.dtype.is_integer and any(map_chunks(lambda piece: np.isnan(flat[piece].max()), flat.size))

    def allowance(self, where: slice | np.ndarray) -> np.ndarray:
        """How far these elements of the flattened output may be off."""
        absolute = self.absolute.reshape(-1)[where] if isinstance(self.absolute, np.ndarray) else self.absolute
        underflow = 0 if self.dtype.is_integer else self.dtype.underflow
        wanted = self.values.reshape(-1)[where].astype(np.float64, copy=False)
        return self.relative * np.abs(wanted) + (absolute + underflow)

    def usage(self, actual: np.ndarray, piece: slice) -> np.ndarray:
        """The share of its allowance that each element uses; above 1 is wrong."""
        wanted = self.values.reshape(-1)[piece]
        usage = self._exact_usage(actual, wanted) if self.is_exact else self._bounded_usage(actual, wanted, piece)
        if self.masked is not None:
            usage[self.masked.reshape(-1)[piece]] = 0
        return usage

    def _exact_usage(self, actual: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if self.dtype.is_integer:
            return np.where(actual == wanted, np.float32(0), np.float32(np.inf))
        wanted = wanted.astype(self.dtype.numpy, copy=False)
        return np.where((actual == wanted) | (np.isnan(actual) & np.isnan(wanted)), np.float32(0), np.float32(np.inf))

    def _bounded_usage(self, actual: np.ndarray, wanted: np.ndarray, piece: slice) -> np.ndarray:
        actual, wanted = actual.astype(np.float64), wanted.astype(np.float64, copy=False)
        allowed = self.allowance(piece)
        usage = np.abs(actual - wanted) / allowed
        if not np.isfinite(usage.max()):
            overflows = np.isinf(actual) & (np.sign(actual) * wanted + allowed >= self.dtype.largest)
            matches = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted)) | (overflows & np.isfinite(wanted))
            usage = np.where(matches, 0, np.where(np.isnan(usage), np.inf, usage))
        return usage

    def compare(self, actual: np.ndarray) -> tuple[float, np.ndarray | None]:
        """The error, and a mask of the wrong elements if there are any."""
        if self._accepted and self._accepted[0].dtype == actual.dtype and same_bytes(self._accepted[0], actual):
            return self._accepted[1], None  # most kernels repeat themselves, and many tilings agree to the bit
        flat = actual.reshape(-1)
        wrong = np.zeros(flat.size, bool)  # costs nothing until it is written

        def worst(piece: slice) -> float:
            usage = self.usage(flat[piece], piece)
            largest = float(usage.max())
            if largest > 1:
                wrong[piece] = usage > 1
            return largest

        usage = max(map_chunks(worst, flat.size))
        error = usage * self.tolerance if self.tolerance else usage
        if usage <= 1 and actual.nbytes <= _REMEMBERED_BYTES:
            self._accepted = actual.copy(), error
        return error, wrong.reshape(actual.shape) if usage > 1 else None

    def passes(self, actual: np.ndarray) -> bool:
        return self.compare(actual)[1] is None

    def accepts(self, answer: Callable[[slice], np.ndarray]) -> bool:
        """Whether an answer, made piece by piece, would pass. Most false ones fail in their first piece."""
        with np.errstate(all="ignore"):
            return all(self.usage(answer(piece), piece).max() <= 1 for piece in pieces(self.values.size))
