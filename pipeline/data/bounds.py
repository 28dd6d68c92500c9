"""Derives a bound for each element of an operation that brings only a reference. docs/verdicts.md gives the formula."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.data.chunks import map_chunks, rms
from pipeline.data.expected import Expected
from pipeline.data.reference import Reference
from pipeline.data.sensitivity import Sensitivity, neighbourhood, selections, uncancelled
from pipeline.schema.dtypes import DTYPES, DType

_FORMULA = 16  # roundings in a formula, with room for fast intrinsics
_FLOOR = 32  # roundings of a value near 1, which 1 + erf(x) or log(1 + exp(x)) leave in a tail
_TREE = 32  # additions in a row, in a sum that is shared among threads
_LONGEST_DRIFT = 2**16
MISSING_TERMS = 64


@dataclass
class Derived(Expected):
    """A bound that was estimated, so that an output which breaks it or barely keeps it gets a second look."""

    strict: Expected | None = None  # for a sum so long that the worst order of adding errs by more than one term
    hides_missing_terms: bool = False

    @property
    def nbytes(self) -> int:
        return super().nbytes + (np.asarray(self.strict.absolute).nbytes if self.strict else 0)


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
    values, dtype = reference.values[name], reference.problem.outputs[name].dtype
    unit, rounding = working_type(reference, dtype).roundoff, 2 * dtype.roundoff
    spread, length = found.spreads[name], found.lengths[name]
    size = np.nan_to_num(np.abs(values), copy=False, posinf=0)

    largest_input = max([1.0, *(rms(reference.inputs[source]) for source in found.continuous)])
    fixed: np.ndarray | float = _FLOOR * unit * min(found.typical[name], largest_input)
    if 8 <= dtype.precision < 24:
        # A kernel may round intermediate values to a 16-bit output's type, unless that costs more than a few of the
        # neighbouring outputs' own roundings.
        exposed = spread if values.size < 32 else np.minimum(spread, 4 * neighbourhood(size))
        fixed = fixed + 3 * dtype.roundoff * exposed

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
    absolute = fixed + unit * growth * scale
    bound = Derived(values, dtype, rounding + roundings * unit, rounding, absolute, reference.masks[name])
    if length < 1024:
        return bound

    term = spread / math.sqrt(length)
    if (unit * growth * scale > fixed + rounding * size + term / 2).any():
        in_a_tree = fixed + unit * (_FORMULA + 3 * math.sqrt(_TREE)) * scale
        absolute = np.minimum(absolute, np.maximum(in_a_tree, term / 2))
        bound.strict = Expected(values, dtype, bound.tolerance, rounding, absolute, bound.masked)
    # Signed terms mostly cancel, and those of one sign add up.
    lost = term * np.clip(MISSING_TERMS * size / np.maximum(length * term, 1e-300), MISSING_TERMS**0.5, MISSING_TERMS)
    bound.hides_missing_terms = bool(lost.any() and (lost <= absolute + rounding * size).all())
    return bound
