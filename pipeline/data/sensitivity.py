"""Learns how a reference's outputs depend on its inputs, by changing the inputs and running it again.

The reference is a black box, so it may use any library. Each question costs one run or a few.
"""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from pipeline.data.chunks import map_chunks, rms
from pipeline.data.reference import Arrays, Reference

_STEP = 2.0**-20  # relative; small enough to be a derivative, and large enough for a reference that works in fp32
_FINE_STEP = 2.0**-36
_STEEP = 2**11  # an output that moves this many times as far as its inputs may have crossed a discontinuity
_NEIGHBOURS = 32
_LOW_BITS = 20


def jittered(
    reference: Reference, names: Iterable[str], step: float, seed: int | None, small_ones_too: bool = False
) -> dict[str, np.ndarray]:
    """These inputs in fp64, each element scaled by a random 1 ± `step` on average; with no seed, all by 1 + `step`.

    With `small_ones_too`, every element but a zero moves at least as far as a typical one.
    """

    def jitter(name: str) -> np.ndarray:
        source, target = reference.inputs[name].reshape(-1), np.empty(reference.inputs[name].size)
        least = rms(source) if small_ones_too else 0

        def fill(piece: slice) -> None:
            values = source[piece].astype(np.float64)
            factors: np.ndarray | float = step
            if seed is not None:
                rng = np.random.default_rng([seed, zlib.crc32(name.encode()), piece.start])
                factors = (rng.random(values.size, np.float32).astype(np.float64) - 0.5) * (4 * step)
            np.multiply(values, 1 + factors, out=target[piece])
            if least:
                target[piece] += np.sign(values) * least * factors

        map_chunks(fill, source.size)
        return target.reshape(reference.inputs[name].shape)

    return {name: jitter(name) for name in names}


def _watermarked(values: np.ndarray) -> np.ndarray:
    """Replaces the lowest bits of each fp64 value by a hash of the rest of its mantissa."""
    bits = values.view(np.uint64)
    upper = (bits >> np.uint64(_LOW_BITS)) & np.uint64(2 ** (52 - _LOW_BITS) - 1)
    mixed = (upper + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    marked = (bits & ~np.uint64(2**_LOW_BITS - 1)) | (mixed >> np.uint64(64 - _LOW_BITS))
    return np.where(np.isfinite(values) & (values != 0), marked.view(np.float64), values)


def selections(reference: Reference, outputs: Iterable[str]) -> set[str]:
    """The outputs that only choose among input values and constants, as sort, gather, max and ReLU do.

    A watermark in the inputs' lowest bits survives copying and negation, and no arithmetic that rounds.
    """
    # An fp64 result of arithmetic on narrower inputs rarely fits in fp32, which spares most references the run.
    is_narrow = all(reference.inputs[name].itemsize < 8 for name in reference.reals)
    starts = {name: reference.values[name].reshape(-1)[:4096] for name in outputs}
    with np.errstate(all="ignore"):
        candidates = [
            name
            for name, start in starts.items()
            if not is_narrow or np.unique(start[start.astype(np.float32) != start]).size <= 4
        ]
    if not candidates or not reference.reals:
        return set()

    def mark(name: str) -> np.ndarray:
        values = reference.widened(name)
        flat = values.reshape(-1)
        map_chunks(lambda piece: np.copyto(flat[piece], _watermarked(flat[piece])), flat.size)
        return values

    marked = reference.vary({name: mark(name) for name in reference.reals})

    def selects(before: np.ndarray, after: np.ndarray) -> bool:
        def count(piece: slice) -> tuple[int, int]:
            moved = after[piece][(after[piece] != before[piece]) & ~np.isnan(before[piece])]
            return moved.size, int(np.count_nonzero(_watermarked(moved) != moved))

        moved, unmarked = map(sum, zip(*map_chunks(count, before.size), strict=True))
        return moved > 0 and unmarked == 0

    return {name for name in candidates if marked and selects(reference.values[name].ravel(), marked[name].ravel())}


def neighbourhood(sizes: np.ndarray) -> np.ndarray:
    """Each size, or the mean of about 32 neighbours along one of the last two axes if that is larger."""
    largest = sizes.copy()
    for axis in [axis for axis, extent in enumerate(sizes.shape) if extent > 1][-2:]:
        lines, target = np.moveaxis(sizes, axis, 0), np.moveaxis(largest, axis, 0)
        width = min(_NEIGHBOURS, len(lines))
        whole = len(lines) // width * width
        blocks = (whole // width, width, *lines.shape[1:])
        body = target[:whole].reshape(blocks)  # splitting one axis never copies, so this writes to `largest`
        np.maximum(body, lines[:whole].reshape(blocks).mean(axis=1, keepdims=True), out=body)
        np.maximum(target[whole:], lines[-width:].mean(axis=0), out=target[whole:])
    return largest


class Sensitivity:
    """For each of these outputs, how many terms meet in one element, and how large they are.

    `spreads` is how far each element moves when every input element moves by a small share of itself, in a random
    direction, divided by that share. For a sum it is the root of the sum of the terms' squares.
    """

    def __init__(self, reference: Reference, outputs: Iterable[str]) -> None:
        self._reference = reference
        self._values = {name: reference.values[name] for name in outputs}
        self.typical: dict[str, float] = {name: rms(values) for name, values in self._values.items()}
        self.continuous = [name for name in reference.inputs if self._is_continuous(name)]
        self.terms = {name: self._count_terms(name) for name in self.continuous}  # by input, then by output
        stated = reference.problem.reduction
        self.lengths = {
            name: stated or max((terms[name] for terms in self.terms.values()), default=1) for name in self._values
        }
        self.spreads = self._pointwise_spreads() or self._sampled_spreads()

    def _is_continuous(self, name: str) -> bool:
        """Whole numbers may be indices, labels or lengths, which a reference refuses or jumps at when they move."""
        start = self._reference.inputs[name].reshape(-1)[:4096].astype(np.float64)
        if (np.isfinite(start) & (start != np.rint(start))).any():
            return True
        moves = self._moves([name], _FINE_STEP, seed=0)
        scale = 1 + rms(self._reference.inputs[name])
        return moves is not None and all(
            moves[output].max() <= 2**24 * max(self.typical[output], scale) for output in self._values
        )

    def _count_terms(self, name: str) -> dict[str, int]:
        """Counts the outputs that one changed element reaches, and from that the elements that reach one output."""
        changed = self._reference.inputs[name].astype(np.float64)
        changed[tuple(extent // 2 for extent in changed.shape)] = 0.7 * rms(changed) or 1
        size, varied = changed.size, self._reference.vary({name: changed}) or self._values
        counts = {}
        for output, before in self._values.items():
            reach = int(np.count_nonzero((varied[output] != before) & ~np.isnan(before)))
            counts[output] = math.ceil(max(reach, 1) * size / before.size)
        return counts

    def _moves(self, names: list[str], step: float, seed: int | None) -> dict[str, np.ndarray] | None:
        varied = self._reference.vary(jittered(self._reference, names, step, seed))
        if varied is None:
            return None

        def distance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
            moves = np.empty(before.size)

            def fill(piece: slice) -> None:
                moved = np.abs(after[piece] - before[piece]) / step
                moves[piece] = moved if np.isfinite(moved.max()) else np.where(np.isfinite(moved), moved, 0)

            map_chunks(fill, before.size)
            return moves

        return {
            name: distance(before.ravel(), varied[name].ravel()).reshape(before.shape)
            for name, before in self._values.items()
        }

    def _slopes(self, names: list[str], seed: int | None) -> dict[str, np.ndarray]:
        """The moves without their jumps. With a finer step a slope stays as it is, and a jump vanishes or grows."""
        moves = self._moves(names, _STEP, seed)
        if moves is None:
            return {name: np.zeros(values.shape) for name, values in self._values.items()}
        if all(moves[name].max() <= _STEEP * self.typical[name] for name in moves):
            return moves
        finer = self._moves(names, _FINE_STEP, seed) or moves
        return {
            name: np.where(finer[name] > 64 * move, 0, np.minimum(move, finer[name])) for name, move in moves.items()
        }

    def _pointwise_spreads(self) -> dict[str, np.ndarray] | None:
        """Where an output element depends on one element of each input, one run for each gives its exact slope."""
        if max(self.lengths.values()) > 1:
            return None
        spreads = {name: np.zeros(values.shape) for name, values in self._values.items()}
        for source in self.continuous:
            for name, slope in self._slopes([source], seed=None).items():
                spreads[name] += slope
        # The count of terms may have tried an element that does not matter. If so, a random move exceeds the slopes.
        sample = self._slopes(self.continuous, seed=0)
        for name, spread in spreads.items():
            if (sample[name] > 4 * spread + self.typical[name]).any():
                return None
        return spreads

    def _sampled_spreads(self) -> dict[str, np.ndarray]:
        """Among millions of elements, a few samples leave some estimates far too low, so neighbours lend theirs."""
        count = 4 if min(values.size for values in self._values.values()) >= 1024 else 8
        totals = self._slopes(self.continuous, seed=0)
        for seed in range(1, count):
            for name, slope in self._slopes(self.continuous, seed).items():
                totals[name] += slope
        return {name: pooled(total / count, self._values[name]) for name, total in totals.items()}


def pooled(own: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Raises each element's sampled move to the mean of its neighbours'."""
    raised = neighbourhood(own)
    flat, flat_own, flat_values = raised.reshape(-1), own.reshape(-1), values.reshape(-1)

    def limit(piece: slice) -> None:
        # An element that is small and steady keeps its own scale. One that was clamped to zero shows none of its own.
        moves, sizes = flat_own[piece], np.abs(flat_values[piece])
        most = np.where(moves >= 1024 * sizes, np.inf, 32 * np.maximum(moves, sizes))
        np.fmin(flat[piece], most, out=flat[piece])

    map_chunks(limit, flat.size)
    return raised


def scalar_slopes(reference: Reference, name: str) -> np.ndarray | float:
    """How far each element moves with the scalars that fp32 cannot hold, such as the 0.999 in 1 - beta."""
    slopes: np.ndarray | float = 0
    for scalar, value in reference.problem.options.items():
        if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) != value:
            varied = reference.vary({scalar: value * (1 + _FINE_STEP)}) or reference.values
            with np.errstate(invalid="ignore"):
                slope = np.abs(varied[name] - reference.values[name]) / _FINE_STEP
            slopes = slopes + np.where(slope < 2**20 * rms(reference.values[name]), slope, 0)  # more is a jump
    return slopes


def uncancelled(reference: Reference, names: Iterable[str]) -> Arrays:
    """The outputs for absolute values of the inputs. For a sum of products, that is the sum of the terms' sizes."""
    varied = reference.vary({name: np.abs(reference.inputs[name].astype(np.float64)) for name in names})
    return {
        name: np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)
        for name, values in (varied or reference.values).items()
    }
