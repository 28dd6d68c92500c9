"""The self-test of a check: which false answers would pass it."""

import numpy as np

from pipeline.data.chunks import map_chunks, rms
from pipeline.data.expected import Expected
from pipeline.data.reference import Arrays, Reference
from pipeline.data.sensitivity import neighbourhood


def blind_spots(name: str, expected: Expected, inputs: Arrays, reference: Reference | None) -> list[str]:
    """The false answers that would pass as the output `name`."""
    flat = expected.values.reshape(-1)

    def accepts_everywhere(value: float) -> bool:
        return expected.accepts(lambda piece: np.full(piece.stop - piece.start, value))

    shown = flat[:4096] if expected.masked is None else flat[~expected.masked.reshape(-1)][:4096]
    found = ["zeros"] if accepts_everywhere(0) else []
    if shown.size > 1 and accepts_everywhere(shown[0] if expected.is_exact else _middle(shown)):
        found.append("a constant")
    for source, values in inputs.items():
        if _accepts_a_copy(expected, values) and not _is_a_copy(name, source, expected, values, reference):
            found.append(f"a copy of {source}")
    if not (expected.is_exact or expected.dtype.is_integer) and _accepts_a_corruption(expected):
        found.append("one corrupted element")
    return found


def _middle(values: np.ndarray) -> float:
    return float(values.min()) / 2 + float(values.max()) / 2


def _accepts_a_copy(expected: Expected, values: np.ndarray) -> bool:
    return values.size == expected.values.size and expected.accepts(lambda piece: values.reshape(-1)[piece])


def _is_a_copy(name: str, source: str, expected: Expected, values: np.ndarray, reference: Reference | None) -> bool:
    """Whether returning the input is the operation itself: it also holds for values of both signs and many sizes."""
    if reference is None:
        return np.may_share_memory(expected.values, values)
    if values.size == 1:
        return True  # one element is its own sum, maximum and sorted order
    wild = np.resize(np.random.default_rng(0).standard_normal(4099) * np.logspace(-3, 6, 4099)[::-1], values.shape)
    if source not in reference.reals:
        wild = wild.astype(np.int64).astype(values.dtype).astype(np.int64)
    varied = reference.vary({source: wild.copy()})
    if varied is None:
        return False
    same = varied[name].reshape(-1) == wild.reshape(-1).astype(varied[name].dtype)
    return bool((same if expected.masked is None else same | expected.masked.reshape(-1)).all())


def _accepts_a_corruption(expected: Expected) -> bool:
    """Whether some element may be off by a tenth of its own size and of the typical one, overall and nearby."""
    flat = expected.values.reshape(-1)

    def accepts(typical: np.ndarray, piece: slice) -> bool:
        # Elements are judged one by one, so corrupting them all tries every position at once.
        wanted = flat[piece].astype(np.float64, copy=False)
        passes = expected.usage(wanted + 0.1 * np.maximum(np.abs(wanted), typical[piece]), piece) <= 1
        if expected.masked is not None:
            passes &= ~expected.masked.reshape(-1)[piece]
        return bool((passes & np.isfinite(wanted)).any())

    overall = np.broadcast_to(rms(flat), flat.shape)
    if not any(map_chunks(lambda piece: accepts(overall, piece), flat.size)):
        return False
    sizes = np.nan_to_num(np.abs(expected.values.astype(np.float64)), posinf=0)
    nearby = np.maximum(overall, neighbourhood(sizes).reshape(-1))
    return any(map_chunks(lambda piece: accepts(nearby, piece), flat.size))
