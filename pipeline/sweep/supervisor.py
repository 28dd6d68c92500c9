"""Keeps one worker alive, and outlives it: the deadline and the NVML trace are here."""

import signal
import time
from pathlib import Path

from pipeline.devices.nvml import open_sensors
from pipeline.results.record import Outcome
from pipeline.spec.errors import UsageError
from pipeline.spec.plan import Target, Trial
from pipeline.sweep.child import Child
from pipeline.sweep.trace import Trace

_START_S = 120


class Supervisor:
    def __init__(self) -> None:
        self._worker: Child | None = Child("pipeline.trial.worker")  # it loads while the sweep is being composed

    def open(self, kind: str) -> Target:
        self._worker = self._worker or Child("pipeline.trial.worker")
        pipe = self._worker.pipe
        try:
            pipe.send(kind)
            answer = pipe.recv() if pipe.poll(_START_S) else None
        except (EOFError, ConnectionError):
            answer = None
        if not isinstance(answer, Target):
            self.close()
            raise answer or UsageError("the device did not answer. Run `python -m pipeline doctor`.")
        self.target = answer
        return answer

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def run(self, trial: Trial, folder: Path, stored: Path) -> Outcome:
        if not self._worker:
            try:
                self.open("cuda" if self.target.is_gpu else "cpu")
            except UsageError as error:  # it worked when the sweep began, so the user is not at fault
                raise OSError(str(error).rstrip(".")) from None
        assert self._worker
        trace = Trace(folder / "nvml.csv", open_sensors(self.target.pci_bus_id), trial.settings.trace.period_ms)
        try:
            outcome = _follow(self._worker, trace, trial, folder, stored)
            if outcome.failed:
                self.close()  # even a merely wrong kernel may have written over the worker's own memory
            trace.enter("done")
            time.sleep(trial.settings.trace.tail_s if self.target.is_gpu else 0)
        finally:
            trace.close()
        trace.annotate(outcome, self.target.clock_mhz, self.target.is_gpu and not trial.plan.on_host)
        if (log := folder / "worker.log").exists() and not log.stat().st_size:
            log.unlink()
        return outcome


def _follow(worker: Child, trace: Trace, trial: Trial, folder: Path, stored: Path) -> Outcome:
    timeout, phase = trial.settings.timeout, "set-up"
    deadline = time.monotonic() + timeout
    try:
        worker.pipe.send((trial, folder, stored))
        while worker.pipe.poll(max(0, deadline - time.monotonic())):
            if isinstance(message := worker.pipe.recv(), Outcome):
                return message
            trace.enter(phase := message)
    except (EOFError, ConnectionError):
        status = worker.stop(patience=1)
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        log = folder / "worker.log"
        last_words = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
        return Outcome("crashed", ": ".join([f"the worker died in the phase {phase!r} ({cause})", *last_words]))
    return Outcome("timeout", f"still in the phase {phase!r} after {timeout:g} s. If it is only slow, raise `timeout`.")
