"""Keeps one worker alive, and outlives it: the deadline and the NVML trace are here."""

import signal
import time
from dataclasses import replace
from pathlib import Path

from pipeline.devices.nvml import open_sensors
from pipeline.errors import DeviceLost, UsageError
from pipeline.results.record import Outcome
from pipeline.schema.plan import Target, Trial
from pipeline.sweep.trace import Trace
from pipeline.system.processes import Child

_START_S = 90


class Supervisor:
    def __init__(self, kind: str, card: str | None = None) -> None:
        self._kind, self._closed = kind, False
        self._environment = {} if card is None else {"CUDA_VISIBLE_DEVICES": card}
        self._worker = Child("pipeline.trial.worker", **self._environment)

    def open(self) -> Target:
        pipe = self._worker.pipe
        try:
            pipe.send(self._kind)
            answer = pipe.recv() if pipe.poll(_START_S) else None
        except (EOFError, ConnectionError):
            answer = None
        if not isinstance(answer, Target):
            self._worker.stop()
            raise answer or UsageError("the device did not answer. Run `python -m pipeline doctor`.")
        self.target, self._kind = answer, "cuda" if answer.is_gpu else "cpu"
        return answer

    def close(self) -> None:
        self._closed = True
        self._worker.stop()

    def _replace_worker(self) -> None:
        self._worker.stop()
        if self._closed:
            raise DeviceLost("the sweep has ended")
        self._worker = Child("pipeline.trial.worker", **self._environment)
        try:
            self.open()
        except UsageError as error:  # it worked when the sweep began, so the user is not at fault
            raise DeviceLost(str(error).partition(". ")[0]) from None

    def run(self, trial: Trial, folder: Path, stored: Path) -> Outcome:
        if self._worker.process.poll() is not None:
            self._replace_worker()
        trace = Trace(folder / "nvml.csv", open_sensors(self.target.pci_bus_id), trial.settings.trace.period_ms)
        try:
            outcome = _follow(self._worker, trace, trial, folder, stored)
            if outcome.failed:
                self._worker.stop()  # even a merely wrong kernel may have written over the worker's own memory
            trace.enter("done")
            time.sleep(trial.settings.trace.tail_s if self.target.is_gpu else 0)
        finally:
            trace.close()
        trace.annotate(outcome, self.target.clock_mhz, self.target.is_gpu and not trial.plan.on_host)
        if (log := folder / "worker.log").exists() and not log.stat().st_size:
            log.unlink()
        if outcome.failed:
            try:
                self._replace_worker()
            except DeviceLost:
                return Outcome("error", f"the device stopped answering, so this is no verdict: {outcome.reason}")
        return outcome


def _follow(worker: Child, trace: Trace, trial: Trial, folder: Path, stored: Path) -> Outcome:
    timeout, phase = trial.settings.timeout, "set-up"
    deadline = time.monotonic() + timeout
    try:
        worker.pipe.send((replace(trial, config={}, archive=b""), folder, stored))
        while worker.pipe.poll(max(0, deadline - time.monotonic())):
            if isinstance(message := worker.pipe.recv(), Outcome):
                return message
            trace.enter(phase := message)
    except (EOFError, ConnectionError):
        status = worker.stop(patience=1)
        cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        log = folder / "worker.log"
        last_words = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
        return Outcome("crashed", ": ".join([f"the worker died in the phase {phase!r} ({cause})", *last_words]))
    return Outcome("timeout", f"still in the phase {phase!r} after {timeout:g} s. If it is only slow, raise `timeout`.")
