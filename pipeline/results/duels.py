"""Judges a change from trials that timed both versions side by side. docs/compare.md explains the interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.results.comparison import Change, judge
from pipeline.results.ranking import PLACEMENT_MS
from pipeline.results.record import Result

# One standard deviation of what a single duel cannot show: each side's code and arrays lie at other addresses.
_PLACEMENT = 0.003
_ON_A_CPU = 0.02
_TICKS = 0.1  # a mean sees between the ticks only as far as the runs begin at random moments
# An undecided change gets the usual rounds, and then more until its standard deviation is this share of the threshold.
_USUAL_ROUNDS, _MOST_ROUNDS, _FINE_ENOUGH = 6, 32, 0.2


@dataclass(frozen=True)
class Duel:
    """The logarithm of the new time over the old, in one trial, with its standard deviations."""

    log_ratio: float
    sampling: float
    placement: float
    clock: float

    @classmethod
    def of(cls, result: Result, old_ms: np.ndarray, new_ms: np.ndarray) -> "Duel":
        """Takes means, since a median moves in whole ticks, and 5% of a short kernel is only a few of them."""
        tick_ms = result.metrics.get("tick_ms", 0)
        old, new = without_outliers(old_ms, tick_ms), without_outliers(new_ms, tick_ms)
        time_ms, count = float(old.mean()), len(old)
        scatter = float(np.std(new / new.mean() - old / time_ms, ddof=1)) if count > 1 else math.inf
        is_cpu = result.device.endswith(("(emulated)", "(host)"))
        placement = _ON_A_CPU if is_cpu else math.hypot(_PLACEMENT, PLACEMENT_MS / time_ms)
        sampling = min(scatter / math.sqrt(count), 1)
        return cls(math.log(new.mean() / time_ms), sampling, placement, _TICKS * tick_ms / time_ms)


def without_outliers(times: np.ndarray, tick_ms: float) -> np.ndarray:
    """Draws in the runs that something disturbed. Readings one tick from the median are never among them."""
    median = float(np.median(times))
    reach = max(4 * float(np.median(np.abs(times - median))), 2 * tick_ms, 0.02 * median)
    return times.clip(median - reach, median + reach)


def _rounds(duels: Sequence[Duel]) -> tuple[float, float]:
    """The mean log ratio of duels that come in rounds of two, with the sides swapped, and its standard deviation.

    What a place favours cancels within a round. Where the rounds disagree by more than each one expects, their own
    scatter counts.
    """
    ratios = [(first.log_ratio + second.log_ratio) / 2 for first, second in zip(duels[::2], duels[1::2], strict=True)]
    expected = statistics.fmean(math.hypot(duel.sampling, duel.placement) for duel in duels) / math.sqrt(2)
    # One round has no scatter, so it settles nothing unless its two duels agree.
    seen = statistics.stdev(ratios) if len(ratios) > 1 else abs(duels[0].log_ratio - duels[1].log_ratio) / 2
    return statistics.fmean(ratios), max(expected, seen) / math.sqrt(len(ratios))


def confirmed(change: Change, duels: Sequence[Duel], comparisons: int, threshold: float) -> Change:
    log_ratio, deviation = _rounds(duels)
    deviation = math.hypot(deviation, max(duel.clock for duel in duels))
    change = replace(change, note=f"timed side by side, {len(duels)} times")
    return judge(change, math.exp(log_ratio), deviation, comparisons, threshold)


def is_settled(change: Change, duels: Sequence[Duel]) -> bool:
    """Whether to stop timing a change that these duels have judged. One that lies at the threshold is never decided."""
    rounds = len(duels) // 2
    is_fine = rounds >= _USUAL_ROUNDS and _rounds(duels)[1] <= _FINE_ENOUGH * change.threshold
    return change.verdict != "undecided" or is_fine or rounds >= _MOST_ROUNDS
