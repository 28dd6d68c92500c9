"""Decides how long to warm up and to sample. It knows only a function that times a batch of rounds."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.schema.settings import Timing

# Rounds -> milliseconds, one row for each round and one column for each kernel in it.
TimeRounds = Callable[[int], np.ndarray]

_BATCH_MS = 25
_MAX_BATCH = 32  # the driver's queue holds about a thousand entries, and all of a batch must fit
_MIN_SAMPLES = 8
_STABLE = 0.01


@dataclass(frozen=True)
class Estimate:
    median: float
    low: float
    high: float

    @property
    def uncertainty(self) -> float:
        return (self.high - self.low) / 2 / self.median


def estimate(samples: np.ndarray) -> Estimate:
    """The median, and its 95% interval from order statistics, which assumes no distribution."""
    ordered, count = np.sort(samples), len(samples)
    rank = max(0, math.floor((count + 1) / 2 - 0.98 * math.sqrt(count)) - 1)
    return Estimate(float(np.median(ordered)), float(ordered[rank]), float(ordered[-1 - rank]))


def _collect(time_rounds: TimeRounds, exact: int | None, enough: Callable[[np.ndarray, float], bool]) -> np.ndarray:
    start, samples = time.monotonic(), time_rounds(1)
    while len(samples) < exact if exact else not enough(samples, time.monotonic() - start):
        batch = max(1, min(_MAX_BATCH, int(_BATCH_MS / samples[-1].sum())))
        samples = np.concatenate([samples, time_rounds(min(batch, exact - len(samples)) if exact else batch)])
    return samples


def warm_up(time_rounds: TimeRounds, timing: Timing, exact: int | None) -> int:
    """Until the last quarter of the runs agrees with the quarter before it. Returns their number."""

    def stable(samples: np.ndarray, elapsed: float) -> bool:
        if elapsed >= timing.max_warmup_s:
            return True
        if elapsed < timing.min_warmup_s or len(samples) < 4:
            return False
        quarter = len(samples) // 4
        last, before = np.median(samples[-quarter:], axis=0), np.median(samples[-2 * quarter : -quarter], axis=0)
        return bool(np.all(np.abs(last / before - 1) <= _STABLE))

    return 0 if exact == 0 else len(_collect(time_rounds, exact, stable))


def measure(time_rounds: TimeRounds, timing: Timing, exact: int | None) -> np.ndarray:
    def tight(samples: np.ndarray, elapsed: float) -> bool:
        if elapsed >= timing.max_measure_s:
            return True
        if elapsed < timing.min_measure_s or len(samples) < _MIN_SAMPLES:
            return False
        return all(estimate(column).uncertainty <= timing.precision for column in samples.T)

    return _collect(time_rounds, exact, tight)
