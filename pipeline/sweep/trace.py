"""`nvml.csv`, written as the trial goes and from outside the worker, so that it survives whatever the kernel does."""

import csv
import math
import queue
import statistics
import threading
import time
from pathlib import Path
from typing import Any

from pipeline.devices.nvml import COLUMNS, Sensors
from pipeline.results.record import TIMED_PHASE, Outcome

_SLOW_CLOCK = 0.8
_PROCESS_CHECK_S = 0.25
_FRESH_S = 0.02  # phases can change faster than the sensors do, and reading them holds up CUDA's calls


class Trace:
    """Samples every period and at every change of phase. A period of 0 leaves only the changes."""

    def __init__(self, path: Path, sensors: Sensors, period_ms: float) -> None:
        self._sensors = sensors
        self._period = period_ms / 1e3 if sensors and period_ms else None
        self._phases: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._clocks: list[float] = []
        self._throttles: set[str] = set()
        self._processes = 0
        self._failure: OSError | None = None
        self._thread = threading.Thread(target=self._record, args=[path], daemon=True)
        self._thread.start()

    def enter(self, phase: str) -> None:
        self._phases.put(phase)

    def close(self) -> None:
        self._phases.put(None)
        self._thread.join(10)  # NVML may hang with its card
        if self._failure:
            raise self._failure

    def _record(self, path: Path) -> None:
        start = counted = time.monotonic()
        phase: str | None = "set-up"
        sample: dict[str, Any] = {}
        sampled = -math.inf
        try:
            with path.open("w", buffering=1, newline="") as file:
                rows = csv.writer(file, lineterminator="\n")
                rows.writerow(("time_s", "phase", *COLUMNS))
                while phase:
                    now = time.monotonic()
                    if phase == TIMED_PHASE or now >= sampled + min(self._period or _FRESH_S, _FRESH_S):
                        sample, sampled = {column: self._sensors.read(column) for column in COLUMNS}, now
                    rows.writerow((f"{now - start:.4f}", phase, *sample.values()))
                    if phase == TIMED_PHASE:
                        self._clocks += filter(None, [sample["sm_clock_mhz"]])
                        self._throttles.update(filter(None, (sample["throttle_reasons"] or "").split("|")))
                        if now >= counted:
                            self._processes = max(self._processes, self._sensors.read("processes") or 0)
                            counted = now + _PROCESS_CHECK_S
                    due = sampled + (self._period or 0)
                    try:
                        phase = self._phases.get(timeout=self._period and max(0, due - time.monotonic()))
                    except queue.Empty:
                        continue
        except OSError as error:
            self._failure = error

    def annotate(self, outcome: Outcome, max_clock_mhz: float, on_gpu: bool) -> None:
        outcome.notes |= {f"sensor {name}": reason for name, reason in self._sensors.failures.items()}
        if outcome.status != "ok" or not on_gpu:
            return
        causes = sorted(self._throttles)
        if self._clocks and (clock := statistics.median(self._clocks)) < _SLOW_CLOCK * max_clock_mhz:
            causes.append(f"clock at {clock / max_clock_mhz:.0%}")
        if causes:
            outcome.flags.append(f"throttled: {', '.join(causes)}")
        if self._processes > 1:
            outcome.flags.append(f"shared GPU: {self._processes} processes were on it")
