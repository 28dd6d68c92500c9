"""Second looks at an output that broke its derived bound: could a correct kernel have made these errors?

Each costs further runs of the reference, so it is taken only when a kernel needs it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.data.bounds import Derived, working_type
from pipeline.data.chunks import rms
from pipeline.data.reference import Reference
from pipeline.data.roundings import misrounded, rounded_to
from pipeline.data.sensitivity import jittered, pooled

_SAMPLES = 8
_MISROUNDING = 16  # roundings of each operation
_JITTER = 64  # roundings of each input
_MOST_AT_STEPS = 0.02  # of the elements
# Errors, as shares of an element or of the typical one.
_LEAST_JUMP = 2.0**-13
_SLIGHT = 2.0**-10
_GROSS = 2.0**-4


@dataclass
class _Jumps:
    """The elements that one small change made jump, and their new values."""

    places: np.ndarray
    values: np.ndarray
    keeps_total: bool


@dataclass
class Appeal:
    name: str
    bound: Derived
    reference: Reference

    def hear(self, actual: np.ndarray, wrong: np.ndarray) -> list[str] | None:
        """The flags with which the output passes after all, or None if it is wrong."""
        where = np.flatnonzero(wrong)
        with np.errstate(all="ignore"):
            got = actual.reshape(-1)[where].astype(np.float64)
            errors = got - self.bound.values.reshape(-1)[where]
            if not np.isfinite(errors).all():
                return None
            if self.bound.dtype.is_integer:
                return [] if self._is_at_steps(where, got, errors) else None
            return self._hear_reals(actual, where, np.abs(errors))

    def _hear_reals(self, actual: np.ndarray, where: np.ndarray, errors: np.ndarray) -> list[str] | None:
        dtype, shares = self.bound.dtype, errors / self._scale[where]
        got = actual.reshape(-1)[where].astype(np.float64)
        if self._are_few(where.size) and self._is_at_steps(where, got, errors):
            return []
        if shares.max() > _GROSS:
            return None
        weak = f"weakly checked: {self.name} is only as accurate as its formula with each step rounded to"
        if (errors <= self.bound.allowance(where) + self._misroundings[0][where]).all():
            is_slight = shares.max() <= _SLIGHT + 8 * dtype.roundoff
            return [] if is_slight else [f"{weak} {working_type(self.reference, dtype)}"]
        if 8 <= dtype.precision < 24 and self._is_like_narrow_formula(actual, where, errors):
            return [f"{weak} {dtype}"]
        return None

    def _is_like_narrow_formula(self, actual: np.ndarray, where: np.ndarray, errors: np.ndarray) -> bool:
        """Whether the formula errs as much in the output's own type, and the kernel seems to work in that type."""
        places, own = self._narrow_errors
        if errors.max() > 3 * own.max(initial=0) or errors.sum() > 3 * own.sum():
            return False
        # A kernel that is perfect in the formula's other hard places has a fault, such as a tail that is cut off.
        others = np.setdiff1d(places, where, assume_unique=True)
        others = others[np.abs(self._values[others]) > self.bound.allowance(others)]
        perfect = actual.reshape(-1)[others] == self.bound.dtype.cast(self._values[others])
        return perfect.size < 30 or perfect.mean() < 0.9

    @cached_property
    def _values(self) -> np.ndarray:
        return self.bound.values.reshape(-1).astype(np.float64, copy=False)

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.maximum(np.abs(self._values), rms(self._values))

    def _are_few(self, count: float) -> bool:
        return count <= max(2, _MOST_AT_STEPS * self._values.size)

    def _are_counts(self, moves: np.ndarray) -> bool:
        """Whether these moves of integers are slight, as those of a histogram's counts are and those of indices not."""
        return bool(moves.max() <= max(1, self._scale.min() / 100))

    def _is_at_steps(self, where: np.ndarray, got: np.ndarray, errors: np.ndarray) -> bool:
        """Whether each wrong element sits on a step of the reference, and has the value from its other side.

        In a quantisation, x / scale and x * (1 / scale) fall on different sides of a half now and then.
        """
        is_integer = self.bound.dtype.is_integer
        are_counts = is_integer and self._are_counts(np.abs(errors))
        if not (are_counts or self._are_few(where.size)):
            return False
        jumps = self._misroundings[1] + self._jumps_of_inputs
        slack = 0 if is_integer else self.bound.allowance(where) + _LEAST_JUMP / 4 * np.abs(got)
        matched, farthest = np.zeros(where.size, bool), np.zeros(where.size)
        for jump in jumps:
            nearest = np.searchsorted(jump.places, where).clip(max=jump.places.size - 1)
            others = np.where(jump.places[nearest] == where, jump.values[nearest], self._values[where])
            matched |= np.abs(got - others) <= slack
            farthest = np.maximum(farthest, np.abs(others - self._values[where]))
        if are_counts and jumps and all(jump.keeps_total for jump in jumps):
            # Any of the values at a bin's edge may cross it, but none may be lost.
            return bool(errors.sum() == 0 and (np.abs(errors) <= farthest).all())
        return bool(matched.all())

    def _jumps(self, others: np.ndarray) -> _Jumps:
        moves, least = np.abs(others - self._values), np.zeros(1)
        if not self.bound.dtype.is_integer:
            # Where the outputs are small beside the inputs, as remainders are, even a smooth move is a large share.
            usual = np.median(np.nan_to_num(moves)) if moves.size >= 32 else 0
            least = np.maximum(_LEAST_JUMP * self._scale, 64 * usual)
        places = np.flatnonzero(moves > least)
        return _Jumps(places, others[places], others[places].sum() == self._values[places].sum())

    def _step(self, roundings: int, sample: int) -> float:
        """Samples come in pairs that move in opposite directions, so one of each pair crosses a step that is near."""
        return roundings * working_type(self.reference, self.bound.dtype).roundoff * (-1) ** sample

    @cached_property
    def _misroundings(self) -> tuple[np.ndarray, list[_Jumps]]:
        """How far each element drifts when the reference's own arithmetic is inexact, and which elements jump."""
        drift, jumps = np.zeros(self._values.size), []
        for sample in range(_SAMPLES):
            varied = misrounded(self.reference, self._step(_MISROUNDING, sample), sample // 2)
            if varied is None:
                break
            others = varied[self.name].reshape(-1).astype(np.float64)
            moves = np.abs(others - self._values)
            drift += np.where(moves <= _GROSS * self._scale, moves, 0) / _SAMPLES
            jumps.append(self._jumps(others))
        shape = self.bound.values.shape
        drift = pooled(drift.reshape(shape), self._values.reshape(shape))
        return drift.reshape(-1), [jump for jump in jumps if jump.places.size]

    @cached_property
    def _jumps_of_inputs(self) -> list[_Jumps]:
        """The jumps when the inputs move. These show even inside a library's function, whose arithmetic is hidden."""
        reference, found = self.reference, []
        for sample in range(_SAMPLES if reference.reals else 0):
            step = self._step(_JITTER, sample)
            varied = reference.vary(jittered(reference, reference.reals, step, sample // 2, small_ones_too=True))
            if varied is None:
                return []
            jump = self._jumps(varied[self.name].reshape(-1).astype(np.float64))
            if not jump.places.size:
                continue
            moves = np.abs(jump.values - self._values[jump.places])
            # Equal keys that trade places are a matter for `accept`. Where many elements sit on steps, the data was
            # made to, and the arithmetic is exact.
            if self.bound.dtype.is_integer and not self._are_counts(moves):
                return []
            if not (self._are_few(moves.size) or (jump.keeps_total and moves.sum() < self._values.sum() / 1000)):
                return []
            found.append(jump)
        return found

    @cached_property
    def _narrow_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the formula comes near to breaking the bound in the output's type, and its errors there."""
        varied = rounded_to(self.reference, self.bound.dtype) or self.reference.values
        errors = np.abs(varied[self.name].reshape(-1) - self._values)
        places = np.flatnonzero(np.isfinite(errors) & (errors > self.bound.allowance(slice(None)) / 2))
        return places, errors[places]
