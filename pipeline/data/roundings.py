"""Runs a reference as if its arithmetic rounded, to see how far a kernel with the same formula would land.

NumPy's own narrow types do not serve, since any constant or index promotes them to fp64.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pipeline.code.functions import load
from pipeline.data.reference import Reference
from pipeline.schema.dtypes import DType

Rounder = Callable[[np.ndarray], np.ndarray]


def _array_type(rounder: Rounder) -> type[np.ndarray]:
    """An array type that passes every fp64 result of a ufunc through `rounder`."""

    def plain(value: Any) -> Any:
        return np.asarray(value) if isinstance(value, Rounding) else value

    class Rounding(np.ndarray):
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
            options = {
                key: tuple(map(plain, value)) if key == "out" else plain(value) for key, value in options.items()
            }
            result = getattr(ufunc, method)(*map(plain, operands), **options)
            if getattr(result, "dtype", None) == np.float64:
                result = np.asarray(result)
                result[...] = rounder(result)
            return result.view(Rounding) if type(result) is np.ndarray else result

    return Rounding


class _NumPy:
    """Stands in for the `numpy` module, so that the arrays which a reference makes for itself round too."""

    def __init__(self, kind: type[np.ndarray]) -> None:
        self._kind = kind

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        if not callable(member) or isinstance(member, type | np.ufunc):
            return member

        def call(*args: Any, **options: Any) -> Any:
            result = member(*args, **options)
            return result.view(self._kind) if type(result) is np.ndarray else result

        return call


@contextmanager
def _numpy_replaced(reference: Reference, stand_in: _NumPy) -> Iterator[None]:
    names = getattr(load(reference.problem.reference), "__globals__", {})
    aliases = [name for name, value in names.items() if value is np]
    names.update(dict.fromkeys(aliases, stand_in))
    try:
        yield
    finally:
        names.update(dict.fromkeys(aliases, np))


def rounded_to(reference: Reference, dtype: DType) -> dict[str, np.ndarray] | None:
    """The outputs when every operation on the floating-point inputs rounds to `dtype`."""
    kind = _array_type(dtype.cast)
    return reference.vary({name: reference.widened(name).view(kind) for name in reference.reals})


def misrounded(reference: Reference, step: float, seed: int) -> dict[str, np.ndarray] | None:
    """The outputs when every result that fp32 cannot hold is off by up to `step` of itself.

    As with true rounding, equal values move alike and exact ones stay. Negating `step` reverses every move.
    """

    def rounder(values: np.ndarray) -> np.ndarray:
        lost = np.nan_to_num(1 - values.astype(np.float32) / values, posinf=0, neginf=0)
        return values * (1 + step * np.sin((lost * 2.0**30 * (seed + 1)).astype(np.float32)).astype(np.float64))

    kind = _array_type(rounder)
    with _numpy_replaced(reference, _NumPy(kind)):
        return reference.vary({name: reference.widened(name).view(kind) for name in reference.inputs})
