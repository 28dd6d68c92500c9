"""Derives a bound for each element of an operation that brings only a reference. docs/verdicts.md gives the formula."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.data.chunks import map_chunks, rms
from pipeline.data.expected import Expected
from pipeline.data.reference import Reference
from pipeline.data.sensitivity import Sensitivity, neighbourhood, scalar_slopes, selections, uncancelled
from pipeline.schema.dtypes import DTYPES, DType

_FORMULA = 16  # roundings in a formula, with room for fast intrinsics
_FLOOR = 32  # roundings of a value near 1, which 1 + erf(x) or log(1 + exp(x)) leave in a tail
_TREE = 32  # additions in a row, in a sum that is shared among threads
_LONGEST_DRIFT = 2**16
MISSING_TERMS = 64


@dataclass
class LongSum:
    """A sum so long that the worst order of adding errs by more than a missing term does."""

    inputs: list[str]
    in_a_tree: Expected  # the bound for a good order
    hides_missing_terms: bool  # even in that order


@dataclass
class Derived(Expected):
    """A bound that was estimated, so that an output which breaks it or barely keeps it gets a second look."""

    rounded_once: Expected | None = None  # for a 16-bit output: the bound if no intermediate value is rounded to it
    long_sum: LongSum | None = None

    def early_rounding(self, name: str, actual: np.ndarray) -> list[str]:
        """A flag if an output that passed is less accurate than one rounding to its type makes it."""
        if self.rounded_once is None:
            return []
        excused = self.compare(actual)[1]
        if excused is not None:  # the second look has said what there is to say of those
            actual = np.where(excused, self.dtype.cast(self.values), actual)
        if self.rounded_once.passes(actual):
            return []
        with np.errstate(invalid="ignore"):
            errors = actual.astype(np.float64) - self.values
        if self.masked is not None:
            errors[self.masked] = 0
        # One rounding leaves a typical error of about 0.4 units, so this takes more than five in a row.
        if rms(errors) > self.dtype.roundoff * rms(self.values):
            return [f"weakly checked: {name} errs as many roundings to {self.dtype} do, or a fault that small"]
        return [f"rounds early: {name} errs as if intermediate values were {self.dtype}, or by a fault that small"]

    @property
    def nbytes(self) -> int:
        tighter = self.rounded_once, self.long_sum and self.long_sum.in_a_tree
        return super().nbytes + sum(np.asarray(bound.absolute).nbytes for bound in tighter if bound)


def working_type(reference: Reference, output: DType) -> DType:
    """The type that a kernel is taken to calculate in."""
    in_fp64 = reference.problem.dtype.name == "fp64" and (output.name == "fp64" or output.is_integer)
    return DTYPES["fp64" if in_fp64 else "fp32"]


def derive(reference: Reference, names: list[str], independent: bool) -> dict[str, Expected]:
    """Bounds for these outputs. `independent` says that every input element was drawn at random on its own."""
    outputs = {name: reference.problem.outputs[name].dtype for name in names}
    reals = [name for name, dtype in outputs.items() if not dtype.is_integer]
    selected = selections(reference, reals)
    expected: dict[str, Expected] = {name: _selection(reference, name) for name in selected}
    for name in outputs.keys() - reals:
        expected[name] = Derived(reference.values[name], outputs[name], masked=reference.masks[name])
    if computed := [name for name in reals if name not in selected]:
        found = Sensitivity(reference, computed)
        sizes = None if independent or max(found.lengths.values()) == 1 else uncancelled(reference, found.continuous)
        for name in computed:
            expected[name] = _bound(reference, name, found, None if sizes is None else sizes[name])
    return {name: expected[name] for name in names}


def _selection(reference: Reference, name: str) -> Expected:
    """Exact, except for a value that the output's type cannot hold, which may be rounded either way."""
    values, dtype = reference.values[name], reference.problem.outputs[name].dtype
    flat = values.reshape(-1)

    def rounded(piece: slice) -> np.ndarray:
        return np.isfinite(flat[piece]) & (dtype.cast(flat[piece]).astype(np.float64) != flat[piece])

    if not any(map_chunks(lambda piece: rounded(piece).any(), flat.size)):
        return Expected(values, dtype, masked=reference.masks[name])
    with np.errstate(all="ignore"):
        absolute = np.where(rounded(slice(None)), 2 * dtype.roundoff * np.abs(flat), 0)
    return Expected(values, dtype, 2 * dtype.roundoff, 0, absolute, reference.masks[name])


def _is_repetitive(values: np.ndarray) -> bool:
    """Whether one value other than zero is common. Adding it again and again rounds the same way each time."""
    sample = values.reshape(-1)[np.random.default_rng(0).integers(values.size, size=1024)].astype(np.float64)
    _, counts = np.unique(sample[np.isfinite(sample) & (sample != 0)], return_counts=True)
    return counts.max(initial=0) > sample.size / 8


def _drift(reference: Reference, name: str, found: Sensitivity) -> float:
    """The roundings of a sum that all go one way, and so add up instead of mostly cancelling."""
    length = min(found.lengths[name], _LONGEST_DRIFT)
    summed = [source for source, terms in found.terms.items() if terms[name] > 1]
    if any(_is_repetitive(reference.inputs[source]) for source in summed):
        return length / 2
    narrow = [source for source in summed if reference.problem.inputs[source].dtype.precision < 24]
    return length / 4 if len(narrow) > 1 else 0  # such products may be summed by tensor cores, which truncate


def _bound(reference: Reference, name: str, found: Sensitivity, uncancelled: np.ndarray | None) -> Derived:
    values, dtype, mask = reference.values[name], reference.problem.outputs[name].dtype, reference.masks[name]
    unit, rounding = working_type(reference, dtype).roundoff, 2 * dtype.roundoff
    spread, length = found.spreads[name], found.lengths[name]
    size = np.nan_to_num(np.abs(values), copy=False, posinf=0)

    scale = size + spread
    roundings = _FORMULA + 3 * math.sqrt(length) + _drift(reference, name, found)
    growth: np.ndarray | float = roundings
    if uncancelled is not None:
        scale = np.maximum(scale, uncancelled)  # in sorted or smooth data, partial sums may far exceed the total
        if len(found.continuous) < len(reference.inputs):
            # Indices may send far more terms to one element than to the average one. n like terms have a total size
            # of √n times their spread.
            most = math.sqrt(max(array.size for array in reference.inputs.values()))
            with np.errstate(all="ignore"):
                growth = np.maximum(roundings, 3 * np.minimum(np.nan_to_num(uncancelled / spread), most))
    summing = unit * growth * scale
    largest_input = max([1.0, *(rms(reference.inputs[source]) for source in found.continuous)])
    fixed = unit * (_FLOOR * min(found.typical[name], largest_input) + 2 * scalar_slopes(reference, name))

    tolerance, rounded_once = rounding + roundings * unit, None
    if 8 <= dtype.precision < 24:
        # A kernel may round intermediate values to a 16-bit output's type, unless that costs more than a few of the
        # neighbouring outputs' own roundings.
        exposed = spread if values.size < 32 else np.minimum(spread, 4 * neighbourhood(size))
        exposed = np.maximum(exposed, size / 2)
        rounded_once = Expected(
            values, dtype, tolerance, rounding, fixed + summing + dtype.roundoff / 4 * exposed, mask
        )
        fixed = fixed + 3 * dtype.roundoff * exposed
    bound = Derived(values, dtype, tolerance, rounding, fixed + summing, mask, rounded_once)
    if length < 1024:
        return bound

    term = spread / math.sqrt(length)
    if (summing > fixed + rounding * size + term / 2).any():
        in_a_tree = np.maximum(fixed + unit * (_FORMULA + 3 * math.sqrt(_TREE)) * scale, term / 8)
        in_a_tree = np.minimum(bound.absolute, in_a_tree)
        # Signed terms mostly cancel, and those of one sign add up.
        lost = np.clip(MISSING_TERMS * size / length, MISSING_TERMS**0.5 * term, MISSING_TERMS * term)
        hides = bool(lost.any() and (lost <= in_a_tree + rounding * size).all())
        bound.long_sum = LongSum(found.continuous, Expected(values, dtype, tolerance, rounding, in_a_tree, mask), hides)
    return bound


def on_whole_numbers(reference: Reference, sums: dict[str, LongSum]) -> tuple[Reference, dict[str, Expected]] | None:
    """The same problem on small whole numbers, if these outputs are then whole too.

    Such sums are exact in any order, so they tell a long chain of roundings from a missing term.
    """
    rng, inputs = np.random.default_rng(reference.problem.seed), dict(reference.inputs)
    for name in next(iter(sums.values())).inputs:
        draws = rng.integers(-8, 8, inputs[name].shape, np.int8)
        inputs[name] = np.where(draws < 0, draws - 7, draws + 8).astype(inputs[name].dtype)  # 8 to 15, of either sign
    try:
        whole = Reference(reference.problem, inputs)
    except (ArithmeticError, AssertionError, LookupError, ValueError):  # the reference refuses such inputs
        return None
    expected = {}
    for name in sums:
        values, dtype = whole.values[name], reference.problem.outputs[name].dtype
        if not ((values == np.rint(values)) & (np.abs(values) < 2**22)).all():
            return None
        expected[name] = Expected(values, dtype, 2 * dtype.roundoff, 2 * dtype.roundoff, 0.5, whole.masks[name])
    return whole, expected
