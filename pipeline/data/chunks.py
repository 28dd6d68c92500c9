"""Elementwise work on all cores, in pieces that keep temporaries small."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pipeline.system.processes import CORES, shared_threads

CHUNK = 2**19  # with smaller pieces, 16 threads mostly wait for the interpreter's lock
_POOL = shared_threads(min(CORES, 16))
R = TypeVar("R")


def pieces(count: int, step: int = CHUNK) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def map_chunks(work: Callable[[slice], R], count: int, step: int = CHUNK) -> list[R]:
    def quietly(piece: slice) -> R:
        with np.errstate(all="ignore"):  # NaN and infinity are data here
            return work(piece)

    return list((_POOL.map if count > step else map)(quietly, pieces(count, step)))  # a thread is slow to wake


def map_rows(work: Callable[[np.ndarray], Any], matrix: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """A new array of the same shape, from a function of whole rows."""
    result = np.empty(matrix.shape, dtype)

    def fill(rows: slice) -> None:
        result[rows] = work(matrix[rows])

    map_chunks(fill, len(matrix), max(1, CHUNK * len(matrix) // matrix.size))
    return result


def rms(values: np.ndarray) -> float:
    """The root mean square of the finite values."""
    flat = values.reshape(-1)

    def norm(piece: slice) -> tuple[float, int]:
        part = flat[piece].astype(np.float64)
        largest = np.abs(part).max()
        if not np.isfinite(largest):
            part = part[np.isfinite(part)]
            largest = np.abs(part).max(initial=0)
        return (largest * math.sqrt(np.square(part / largest).sum()) if largest else 0), part.size

    norms, counts = zip(*map_chunks(norm, flat.size), strict=True)
    return math.hypot(*norms) / math.sqrt(max(sum(counts), 1))


def as_bytes(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1).view(np.uint8)


def copy_bytes(target: np.ndarray, source: np.ndarray) -> None:
    map_chunks(lambda piece: np.copyto(target[piece], source[piece]), source.size, 2**22)


def same_bytes(first: np.ndarray, second: np.ndarray) -> bool:
    word = np.uint8 if first.nbytes % 8 else np.uint64
    ours, theirs = as_bytes(first).view(word), as_bytes(second).view(word)
    return all(map_chunks(lambda piece: np.array_equal(ours[piece], theirs[piece]), ours.size))
