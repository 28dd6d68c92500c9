"""Turns samples into the figures and flags of a result."""

import numpy as np

from pipeline.devices.roofline import floors_ms, limit_flags, peak_tflops
from pipeline.results.duels import without_outliers
from pipeline.results.record import Outcome
from pipeline.schema.plan import Plan, Target
from pipeline.schema.settings import Settings
from pipeline.trial.timing import Estimate, estimate

_NOISY_SPREAD = 0.1
_FEWEST_SAMPLES = 6  # with fewer, even their whole range is not a 95% interval of the median
_COARSE = 0.01  # a tick, as a share of the time


def _is_coarse(time_ms: float, tick_ms: float) -> bool:
    return tick_ms > _COARSE * time_ms


def _centred(found: Estimate, centre: float) -> Estimate:
    return Estimate(centre, min(found.low, centre), max(found.high, centre))


def _between_ticks(times: np.ndarray, tick_ms: float) -> Estimate:
    """The median, or on a coarse clock the mean without outliers, since a median moves only in whole ticks."""
    found = estimate(times)
    if not _is_coarse(found.median, tick_ms):
        return found
    return _centred(found, float(without_outliers(times, tick_ms).mean()))


def summarise(outcome: Outcome, samples: np.ndarray, plan: Plan, target: Target, settings: Settings) -> None:
    problem, own, tick_ms = plan.problem, samples[:, 0], outcome.metrics.get("tick_ms", 0)
    time, quartiles = _between_ticks(own, tick_ms), np.percentile(own, (25, 75))
    spread = float(quartiles[1] - quartiles[0]) / time.median
    metrics, tick = outcome.metrics, tick_ms / time.median
    # On a coarse clock all samples may agree and still be a tick off: half for the run, and half for the empty kernel.
    low, high = max(time.low - tick_ms, min(time.low, time.median / 10)), time.high + tick_ms
    metrics |= {"time_ms": time.median, "time_low_ms": low, "time_high_ms": high, "spread": spread}
    metrics |= {"mean_ms": float(own.mean()), "samples": len(own), "gbps": problem.bytes / time.median / 1e6}
    if problem.flops:
        metrics["tflops"] = problem.flops / time.median / 1e9
    if samples.shape[1] > 1:
        ratio = estimate(samples[:, 1] / own)  # within a round, both met the same clock and temperature
        metrics["baseline_ms"] = _between_ticks(samples[:, 1], tick_ms).median
        if _is_coarse(time.median, tick_ms):
            ratio = _centred(ratio, metrics["baseline_ms"] / time.median)
        reach = (1 + tick) * (1 + tick_ms / metrics["baseline_ms"])
        metrics["vs_baseline"] = ratio.median
        metrics |= {"vs_baseline_low": ratio.low / reach, "vs_baseline_high": ratio.high * reach}
    if len(own) < _FEWEST_SAMPLES:
        outcome.flags.append(f"noisy: only {len(own)} of the {_FEWEST_SAMPLES} samples that an interval needs")
    elif time.uncertainty > 2 * settings.timing.precision + tick or spread > _NOISY_SPREAD + tick:
        outcome.flags.append(f"noisy: median within {time.uncertainty:.1%}, spread {spread:.1%}")
    if tick > 2 * settings.timing.precision:
        outcome.flags.append(f"coarse clock: it ticks every {tick_ms * 1e3:g} µs, {tick:.0%} of the time")

    if floors := floors_ms(target, plan):
        outcome.bound = max(floors, key=floors.__getitem__)
        metrics["roofline"] = floors[outcome.bound] / time.median
        metrics |= {"peak_gbps": target.peak_gbps, "peak_tflops": peak_tflops(target, plan)}
    outcome.flags += limit_flags(target, plan, time.median, settings.cache == "cold")
