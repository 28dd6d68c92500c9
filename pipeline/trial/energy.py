"""Joules per run, from the GPU's energy counter over a long loop, checked against integrated power."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.devices.nvml import Sensors
from pipeline.results.record import Outcome
from pipeline.schema.plan import Problem
from pipeline.trial.harness import Harness

SETTLE_S = 0.5  # for power to rise and the sensor to follow
_MIN_WINDOW_S = 0.5  # the sensors change every 100 ms
_AGREEMENT = 0.05
_BATCH_MS = 50


@dataclass(frozen=True)
class Reading:
    time_s: float
    energy_j: float | None
    power_w: float | None


def run_loop(harness: Harness, sensors: Sensors, seconds: float, time_ms: float) -> tuple[list[Reading], float]:
    """Runs back to back while a thread reads the sensors. Returns the readings, and the seconds per run."""
    readings: list[Reading] = []
    over = threading.Event()

    def watch() -> None:
        over.wait(SETTLE_S)
        while not over.wait(0.002):
            energy = sensors.read("energy_j")
            readings.append(Reading(time.monotonic(), energy, sensors.read("power_w")))

    watcher = threading.Thread(target=watch, daemon=True)
    batch, marks = max(1, min(10_000, int(_BATCH_MS / time_ms))), [time.monotonic()]
    watcher.start()
    try:
        while marks[-1] - marks[0] < SETTLE_S + seconds:
            harness.run(batch)
            harness.device.synchronize()
            marks.append(time.monotonic())
    finally:
        over.set()
        watcher.join()
    settled = marks[max(0, int(np.searchsorted(marks, marks[0] + SETTLE_S)) - 1) :]
    return readings, (settled[-1] - settled[0]) / (len(settled) - 1) / batch


def account(outcome: Outcome, readings: Sequence[Reading], run_s: float, problem: Problem) -> None:
    """The window runs from one step of the counter to another, so that no step is half counted."""
    counted = [reading for reading in readings if reading.energy_j is not None]
    steps = [after for before, after in pairwise(counted) if after.energy_j != before.energy_j]
    if not steps or (window := steps[-1].time_s - steps[0].time_s) < _MIN_WINDOW_S:
        outcome.flags.append(f"no energy: the counter did not move over {_MIN_WINDOW_S} s; raise timing.energy_s")
        return
    watts = ((steps[-1].energy_j or 0) - (steps[0].energy_j or 0)) / window
    joules = watts * run_s
    outcome.metrics |= {"energy_j": joules, "power_w": watts, "gb_per_j": problem.bytes / joules / 1e9}
    if problem.flops:
        outcome.metrics["gflop_per_j"] = problem.flops / joules / 1e9
    if run_s * 1e3 > 1.5 * outcome.metrics["time_ms"]:
        outcome.flags.append("energy includes idle time: the kernel is shorter than its launch")

    inside = [r for r in readings if r.power_w is not None and steps[0].time_s <= r.time_s <= steps[-1].time_s]
    if len(inside) < 2:
        outcome.flags.append("energy unconfirmed: the GPU reports no instantaneous power")
        return
    times, powers = np.array([(reading.time_s, reading.power_w) for reading in inside]).T
    integrated = float(np.trapezoid(powers, times) / (times[-1] - times[0])) * run_s
    outcome.metrics["energy_integrated_j"] = integrated
    if abs(integrated / joules - 1) > _AGREEMENT:
        outcome.flags.append(f"energy disagrees: {joules:.4g} J by the counter, {integrated:.4g} J by integrated power")
