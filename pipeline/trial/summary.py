"""Turns samples into the figures and flags of a result."""

import numpy as np

from pipeline.devices.roofline import floors_ms, limit_flags, peak_tflops
from pipeline.results.record import Outcome
from pipeline.schema.plan import Plan, Target
from pipeline.schema.settings import Settings
from pipeline.trial.timing import estimate

_NOISY_SPREAD = 0.1
_FEWEST_SAMPLES = 6  # with fewer, even their whole range is not a 95% interval of the median


def summarise(outcome: Outcome, samples: np.ndarray, plan: Plan, target: Target, settings: Settings) -> None:
    problem, own = plan.problem, samples[:, 0]
    time, quartiles = estimate(own), np.percentile(own, (25, 75))
    spread = float(quartiles[1] - quartiles[0]) / time.median
    metrics = outcome.metrics
    metrics |= {"time_ms": time.median, "time_low_ms": time.low, "time_high_ms": time.high, "spread": spread}
    metrics |= {"mean_ms": float(own.mean()), "samples": len(own), "gbps": problem.bytes / time.median / 1e6}
    if problem.flops:
        metrics["tflops"] = problem.flops / time.median / 1e9
    if samples.shape[1] > 1:
        ratio = estimate(samples[:, 1] / own)  # within a round, both met the same clock and temperature
        metrics |= {"vs_baseline": ratio.median, "vs_baseline_low": ratio.low, "vs_baseline_high": ratio.high}
        metrics["baseline_ms"] = float(np.median(samples[:, 1]))
    if len(own) < _FEWEST_SAMPLES:
        outcome.flags.append(f"noisy: only {len(own)} of the {_FEWEST_SAMPLES} samples that an interval needs")
    elif time.uncertainty > 2 * settings.timing.precision or spread > _NOISY_SPREAD:
        outcome.flags.append(f"noisy: median within {time.uncertainty:.1%}, spread {spread:.1%}")

    if floors := floors_ms(target, plan):
        outcome.bound = max(floors, key=floors.__getitem__)
        metrics["roofline"] = floors[outcome.bound] / time.median
        metrics |= {"peak_gbps": target.peak_gbps, "peak_tflops": peak_tflops(target, plan)}
    outcome.flags += limit_flags(target, plan, time.median, settings.cache == "cold")
