"""Running the Hopper kernels on given arrays, and the inputs that their guards exist for."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from hypothesis import strategies
from support import plan

from pipeline.compilers.build import build
from pipeline.trial.harness import Harness


@cache
def _planned(words, target):
    (trial,) = plan(words, target)
    assert not trial.plan.skip and not trial.plan.ran, trial.plan
    with ThreadPoolExecutor() as compilers:
        return trial.plan, dict(zip(trial.plan.units, compilers.map(build, trial.plan.units), strict=True))


def multiplied(lab, words, a, b):
    """The harness of a kernel that has just made a b itself, with no other kernel standing in."""
    found, binaries = _planned(f"{words} size={len(a)}x{b.shape[1]}x{len(b)}", lab.device.target)
    inputs = {"a": np.ascontiguousarray(a), "b": np.ascontiguousarray(b)}
    harness = Harness(found, lab.device)
    harness.set_up(binaries, inputs)
    harness.write(inputs, keep=False)
    harness.poison()
    harness.run()
    lab.device.synchronize()
    return harness


def within_safe_bound(a, b, c):
    """For each element, whether it is as close as a plain product's must be. Infinities and NaN must match."""
    k, limits = a.shape[1], np.finfo(a.dtype)
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    with np.errstate(all="ignore"):
        exact = np.einsum("ik,kj->ij", a, b)
        allowed = (k + 4) * limits.eps / 2 * np.einsum("ik,kj->ij", abs(a), abs(b)) + k * limits.smallest_subnormal
        return np.where(np.isfinite(exact), abs(c - exact) <= allowed, (c == exact) | (np.isnan(c) & np.isnan(exact)))


@strategies.composite
def awkward_operands(draw, m, n, k, dtype=np.float64):
    """Random values with wide ranges, zeros, outliers and small entries that meet large ones, in any mixture."""
    rng = np.random.default_rng(draw(strategies.integers(0, 2**32)))
    opposed = 2.0 ** rng.integers(0, 1 + draw(strategies.sampled_from([0, 0, 4, 12, 40])), k)
    operands = []
    for lines, scale in ((m, opposed), (n, 1 / opposed)):
        spread, zeros = draw(strategies.sampled_from([0, 0, 1, 3])), draw(strategies.sampled_from([0, 0, 0.5, 0.95]))
        values = rng.normal(size=(lines, k)) * np.exp(spread * rng.normal(size=(lines, k))) * scale
        values[rng.random((lines, k)) < zeros] = 0
        for _ in range(draw(strategies.integers(0, 3))):
            values[rng.integers(lines), rng.integers(k)] *= 2.0 ** draw(strategies.integers(-30, 30))
        operands.append(values.astype(dtype))
    return operands[0], operands[1].T


def with_special_values(a, b):
    """An infinity, a NaN, a row of subnormals, and one tiny value that is all that a column of B meets."""
    a, b = a.copy(), b.copy()
    a[3, 5], b[7, 9] = np.inf, np.nan
    a[4] *= np.finfo(a.dtype).tiny / 4
    a[6, 0], b[1:, 2] = np.finfo(a.dtype).eps ** 2 / 3, 0
    return a, b
