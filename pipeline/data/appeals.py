"""Second looks at an output that broke its derived bound, or kept it only narrowly.

Each costs further runs of the reference, so it is taken only when a kernel needs it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.data.bounds import Derived, working_type
from pipeline.data.chunks import rms
from pipeline.data.reference import Reference
from pipeline.data.sensitivity import jittered
from pipeline.schema.dtypes import DType

_NEAR_A_STEP = 64  # roundings
_MOST_AT_STEPS = 0.02  # of the elements; where more sit on steps, the data was made to, and the arithmetic is exact


@dataclass
class Appeal:
    """Finds out whether a correct kernel could have made these errors."""

    name: str
    bound: Derived
    reference: Reference

    def is_rounding_at_steps(self, actual: np.ndarray, wrong: np.ndarray) -> bool:
        """Whether each wrong element is what the reference gives when its inputs move by a few roundings.

        In a quantisation, x / scale and x * (1 / scale) fall on different sides of a half now and then.
        """
        where = np.flatnonzero(wrong)
        if where.size > max(2, _MOST_AT_STEPS * wrong.size):
            return False
        got = actual.reshape(-1)[where].astype(np.float64)
        allowed, explained = self.bound.allowance(where), np.zeros(where.size, bool)
        for places, others in self._steps:
            nearest = np.searchsorted(places, where).clip(max=places.size - 1)
            slack = allowed + 2.0**-14 * np.abs(others[nearest]) * (not self.bound.dtype.is_integer)
            explained |= (places[nearest] == where) & (np.abs(got - others[nearest]) <= slack)
        return bool(explained.all())

    @cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of eight small moves of the inputs, the elements that jumped and their new values."""
        reference, dtype = self.reference, self.bound.dtype
        values = self.bound.values.reshape(-1).astype(np.float64)
        step = _NEAR_A_STEP * working_type(reference, dtype).roundoff
        least_jump = 2.0**-10 * np.maximum(np.abs(values), rms(values))
        found = []
        for sample in range(8 if reference.reals else 0):
            varied = reference.vary(jittered(reference, reference.reals, step * (-1) ** sample, sample // 2))
            if varied is None:
                return []
            others = varied[self.name].reshape(-1).astype(np.float64)
            with np.errstate(invalid="ignore"):
                moves = np.abs(others - values)
            places = np.flatnonzero(moves > (0 if dtype.is_integer else least_jump))
            # An integer that moves by more than one is an index, and equal keys are a matter for `accept`.
            if places.size > max(2, _MOST_AT_STEPS * values.size) or (dtype.is_integer and moves.max() > 1):
                return []
            if places.size:
                found.append((places, others[places]))
        return found

    def is_like_the_reference(self, actual: np.ndarray, wrong: np.ndarray) -> bool:
        """Whether the reference's own formula errs as much when each of its operations rounds to the output's type."""
        if self.bound.dtype.is_integer or self.bound.dtype.precision < 8:
            return False
        with np.errstate(all="ignore"):
            errors = np.abs(actual[wrong].astype(np.float64) - self.bound.values[wrong])
        if not np.isfinite(errors).all():
            return False
        largest, total = self._own_errors
        return bool(errors.max() <= 3 * largest and errors.sum() <= 3 * total)

    @cached_property
    def _own_errors(self) -> tuple[float, float]:
        """The largest and the sum of those errors of the rounded formula that come near to breaking the bound."""
        kind = _rounding_array(self.bound.dtype)
        varied = self.reference.vary({name: self.reference.widened(name).view(kind) for name in self.reference.reals})
        if varied is None:
            return 0, 0
        with np.errstate(all="ignore"):
            errors = np.abs(varied[self.name] - self.bound.values).reshape(-1)
            errors = errors[np.isfinite(errors) & (errors > self.bound.allowance(slice(None)) / 2)]
        return errors.max(initial=0), errors.sum()


def _rounding_array(dtype: DType) -> type[np.ndarray]:
    """An fp64 array type that rounds the result of every ufunc to `dtype`. NumPy's own narrow types get promoted."""

    def plain(value: Any) -> Any:
        return np.asarray(value) if isinstance(value, Rounding) else value

    class Rounding(np.ndarray):
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
            if "out" in options:
                options["out"] = tuple(map(plain, options["out"]))
            result = getattr(ufunc, method)(*map(plain, operands), **options)
            if getattr(result, "dtype", None) != np.float64:
                return result
            result = np.asarray(result)
            result[...] = dtype.cast(result)
            return result.view(Rounding)

    return Rounding


def whole_numbers(reference: Reference) -> Reference | None:
    """The same problem on small whole numbers, if its answers are then whole too.

    Such sums are exact in any order, so they tell a long chain of roundings from a missing term.
    """
    rng, inputs = np.random.default_rng(reference.problem.seed), dict(reference.inputs)
    for name in reference.reals:
        draws = rng.integers(-8, 8, inputs[name].shape, np.int8)
        inputs[name] = np.where(draws < 0, draws - 7, draws + 8).astype(inputs[name].dtype)  # 8 to 15, of either sign
    answers = reference.vary({name: inputs[name].astype(np.float64) for name in reference.reals})
    if answers is None:
        return None
    is_exact = all(((values == np.rint(values)) & (np.abs(values) < 2**22)).all() for values in answers.values())
    return Reference(reference.problem, inputs) if is_exact else None
