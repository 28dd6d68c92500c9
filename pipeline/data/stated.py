"""Bounds that an operation or a sweep states, in place of derived ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pipeline.data.expected import Expected
from pipeline.data.reference import by_output, fitted
from pipeline.errors import UsageError
from pipeline.schema.dtypes import DType
from pipeline.schema.keys import Tolerance
from pipeline.schema.plan import Problem


@dataclass(frozen=True)
class Bound:
    """What an `expect` function returns for one output: each element may be off by `rtol * |value| + atol`.

    `atol` may be an array that broadcasts to the output. With neither, the output must equal `values` rounded to its
    type. `values` may be a masked array.
    """

    values: ArrayLike
    rtol: float = 0
    atol: ArrayLike = 0


def within(tolerance: Tolerance, values: np.ndarray, dtype: DType, mask: np.ndarray | None) -> Expected:
    """The values with a stated tolerance. Errors are reported relative to them, unless it has only an `atol`."""
    return Expected(values, dtype, tolerance.rtol or tolerance.atol, tolerance.rtol, tolerance.atol, mask)


def stated_flags(problem: Problem) -> list[str]:
    """What every result of a problem must say of how it was judged."""
    flags = [f"stated rule: judged by {problem.accept.symbol}()"] if problem.accept else []
    if problem.tolerances:
        flags.append("stated tolerance: " + ", ".join(f"{name} {each}" for name, each in problem.tolerances.items()))
    return flags


def from_expect(problem: Problem, answer: Any) -> dict[str, Expected]:
    return {name: _expected(problem, name, bound) for name, bound in by_output(problem, answer).items()}


def _expected(problem: Problem, name: str, bound: object) -> Expected:
    if isinstance(bound, Expected):
        return bound
    symbol, output = problem.reference.symbol, problem.outputs[name]
    if not isinstance(bound, Bound):
        raise UsageError(f"{symbol}() gave no bound for {name}. Return pipeline.Bound(values, rtol=..., atol=...).")
    values, mask = fitted(problem, output, bound.values)
    atol = np.asarray(bound.atol, np.float64)
    if not 0 <= bound.rtol < np.inf or (atol < 0).any():
        raise UsageError(f"{symbol}() gave {name} a negative or infinite bound. Give an rtol and atol of 0 or more.")
    try:
        absolute = np.ascontiguousarray(np.broadcast_to(atol, output.shape)) if atol.ndim else float(atol)
    except ValueError:
        raise UsageError(f"{symbol}() gave atol the shape {atol.shape}, and {name} has {output.shape}") from None
    if output.dtype.is_integer:
        values = values.astype(output.dtype.numpy, copy=False)
    tolerance = bound.rtol or float(atol[np.isfinite(atol)].max(initial=0))
    return Expected(values, output.dtype, tolerance, bound.rtol, absolute, mask)
