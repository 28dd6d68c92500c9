"""What an output should be, how far from it a correct kernel may land, and whether that leaves room to cheat."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pipeline.data.chunks import map_chunks, pieces, rms, same_bytes
from pipeline.schema.dtypes import DType

_REMEMBERED_BYTES = 2**25


@dataclass
class Expected:
    """An element may be off by `relative * |value| + absolute`; integers not at all.

    `tolerance` is the sum of the factors in that bound. Errors are reported on the same scale: an element that
    uses half of its allowance has an error of half the tolerance.
    """

    values: np.ndarray
    dtype: DType
    tolerance: float = 0
    relative: float = 0
    absolute: np.ndarray | float = 0
    _accepted: tuple[np.ndarray, float] | None = field(default=None, init=False)  # the last right answer, and its error

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + np.asarray(self.absolute).nbytes

    @cached_property
    def has_nan(self) -> bool:
        flat = self.values.reshape(-1)
        return not self.dtype.is_integer and any(map_chunks(lambda piece: np.isnan(flat[piece].max()), flat.size))

    def _usage(self, actual: np.ndarray, piece: slice) -> np.ndarray:
        """The share of its allowance that each element uses; above 1 is wrong."""
        wanted = self.values.reshape(-1)[piece]
        if self.dtype.is_integer:
            return np.where(actual == wanted, np.float32(0), np.float32(np.inf))
        absolute = self.absolute.reshape(-1)[piece] if isinstance(self.absolute, np.ndarray) else self.absolute
        actual, wanted = actual.astype(np.float64), wanted.astype(np.float64, copy=False)
        allowed = self.relative * np.abs(wanted) + (absolute + self.dtype.underflow)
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
            usage = self._usage(flat[piece], piece)
            if (largest := float(usage.max())) > 1:
                wrong[piece] = usage > 1
            return largest

        usage = max(map_chunks(worst, flat.size))
        error = usage * self.tolerance if self.tolerance else usage
        if usage <= 1 and actual.nbytes <= _REMEMBERED_BYTES:
            self._accepted = actual.copy(), error
        return error, wrong.reshape(actual.shape) if usage > 1 else None

    @cached_property
    def blind_spots(self) -> list[str]:
        """The false answers that this bound would accept."""
        flat = self.values.reshape(-1)

        def accepts_everywhere(value: float) -> bool:
            with np.errstate(all="ignore"):
                return all(self._usage(np.full(p.stop - p.start, value), p).max() <= 1 for p in pieces(flat.size))

        def accepts_a_corruption(piece: slice) -> bool:
            # Elements are judged one by one, so corrupting them all tries every position at once.
            wanted = flat[piece].astype(np.float64, copy=False)
            corrupted = wanted + 0.1 * np.maximum(np.abs(wanted), typical)
            return bool(((self._usage(corrupted, piece) <= 1) & np.isfinite(wanted)).any())

        start = flat[:4096]
        middle = start[0] if self.dtype.is_integer else float(start.min()) / 2 + float(start.max()) / 2
        typical = 0 if self.dtype.is_integer else rms(flat)
        accepted = {
            "zeros": accepts_everywhere(0),
            "a constant": flat.size > 1 and accepts_everywhere(middle),
            "one corrupted element": not self.dtype.is_integer and any(map_chunks(accepts_a_corruption, flat.size)),
        }
        return [impostor for impostor, passes in accepted.items() if passes]
