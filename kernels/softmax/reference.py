"""What a softmax should be, the bound on a correct kernel's error, and inputs that break careless ones."""

import math

import numpy as np

from pipeline.data.chunks import map_chunks, map_rows
from pipeline.data.expected import Expected
from pipeline.data.generators import UNIFORM, generate
from pipeline.schema.dtypes import DTYPES, Array
from pipeline.schema.plan import Problem


def softmax(x: np.ndarray) -> np.ndarray:
    y = x.astype(np.float64)
    y -= y.max(axis=1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(axis=1, keepdims=True)
    return y


def expect(problem: Problem, tight: bool, x: np.ndarray, cols: int) -> dict[str, Expected]:
    """The bound is relative to each element, however small, so neither zeros nor 1/n can pass."""
    out = problem.outputs["y"].dtype
    unit = DTYPES["fp64" if out.name == "fp64" else "fp32"].roundoff
    exponential = 4 * (745 if out.name == "fp64" else 128)  # exp multiplies an error by its argument, up to underflow
    summing = min(cols, 8 * math.sqrt(cols)) if tight else cols
    tolerance = 2 * out.roundoff + (exponential + summing) * unit
    return {"y": Expected(map_rows(softmax, x), out, tolerance, tolerance)}


def _noise(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return generate(UNIFORM, Array(DTYPES["fp32"], shape), int(rng.integers(2**32)), 0, {})


def large_logits(rng: np.random.Generator, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """Rows that overflow exp, rows that underflow it, and rows with one element far above the rest."""
    far = 1000 if dtype == np.float64 else 150
    x = _noise(rng, shape)
    x[0::3] += far
    x[1::3] -= far
    spiked = np.arange(2, shape[0], 3)
    x[spiked, rng.integers(shape[1], size=len(spiked))] = far
    return x


def masked_rows(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Scattered masks, rows that begin or end with a long one, and rows that are all mask."""
    x, cols = _noise(rng, shape), shape[1]
    flat = x.reshape(-1)
    map_chunks(lambda piece: np.putmask(flat[piece], flat[piece] < -0.5, -np.inf), flat.size)
    x[0::4, : 3 * cols // 4] = x[2::4, cols // 4 + 1 :] = x[1::64] = -np.inf
    return x


def relative_l2(outputs: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> dict[str, float]:
    error = np.linalg.norm(outputs["y"].astype(np.float64) - expected["y"]) / np.linalg.norm(expected["y"])
    return {"relative_l2": float(f"{error:.3g}")}
