"""Keeps one worker alive, and outlives it: the deadline and the NVML trace are here."""

import os
import signal
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pipeline.code.snapshot import Snapshot
from pipeline.compilers.compiler import Binary
from pipeline.devices.discovery import card_variables
from pipeline.devices.nvml import open_sensors
from pipeline.errors import DeviceLost, UsageError
from pipeline.results.record import Outcome
from pipeline.schema.plan import Target, Trial
from pipeline.sweep.trace import Trace
from pipeline.sweep.worker_process import Worker, new_worker
from pipeline.system.logs import BoundedLog
from pipeline.system.processes import python_environment
from pipeline.trial.program import Binaries

_START_S = 90

# Workers that have served a sweep from Python, by card, with what they were started in. Starting one takes seconds.
_resting: dict[str | None, tuple[object, Worker]] = {}
os.register_at_fork(after_in_child=_resting.clear)  # they stay the parent's


def dismiss_resting_workers() -> None:
    while _resting:
        _resting.popitem()[1][1].stop()


class Supervisor:
    def __init__(self, kind: str, card: str | None = None, keeps_worker: bool = False) -> None:
        self._kind, self._card, self._keeps_worker = kind, card, keeps_worker
        self._closed, self._idle = False, False
        self._surroundings = (kind, Path.cwd(), _lasting_environment())
        surroundings, worker = _resting.pop(card, (None, None))
        if worker and surroundings != self._surroundings:
            worker.stop()
        self._was_resting = surroundings == self._surroundings
        self._worker = worker if worker and self._was_resting else new_worker(card_variables(card))
        self.imported = Snapshot()  # the users' modules that the last trial ran

    def _greet(self) -> object:
        with suppress(EOFError, ConnectionError):
            self._worker.pipe.send(self._kind)
            return self._worker.pipe.recv() if self._worker.pipe.poll(_START_S) else None
        return None

    def open(self) -> Target:
        answer = self._greet()
        if answer is None and self._was_resting:  # it has tired of waiting
            self._worker.stop()
            self._worker = new_worker(card_variables(self._card))
            answer = self._greet()
        self._was_resting = False
        if not isinstance(answer, Target):
            self._worker.stop()
            silence = UsageError("the device did not answer. Run `python -m pipeline doctor`.")
            raise answer if isinstance(answer, UsageError) else silence
        self.target, self._kind, self._idle = answer, "cuda" if answer.is_gpu else "cpu", True
        return answer

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._keeps_worker and self._idle and self._card not in _resting:
            with suppress(OSError):
                self._worker.pipe.send(None)
                _resting[self._card] = self._surroundings, self._worker
                return
        self._worker.stop()

    def release_card(self) -> None:
        """Ends the worker, since a card in exclusive-process mode takes no second one. The next trial replaces it."""
        self._worker.stop()

    def _replace_worker(self) -> None:
        self._worker.stop()
        if self._closed:
            raise DeviceLost("the sweep has ended")
        self._worker = new_worker(card_variables(self._card))
        try:
            self.open()
        except UsageError as error:  # it worked when the sweep began, so the user is not at fault
            raise DeviceLost(str(error).partition(". ")[0]) from None

    def run(self, trial: Trial, binaries: Binaries, folder: Path, stored: Path) -> Outcome:
        self._idle = False
        if self._closed:
            raise DeviceLost("the sweep has ended")
        if self._worker.process.poll() is not None:
            self._replace_worker()
        trace = Trace(folder / "nvml.csv", open_sensors(self.target.pci_bus_id), trial.settings.trace.period_ms)
        try:
            paths = {unit: Binary(binary.folder) for unit, binary in binaries.items()}  # without their headers
            outcome = self._follow((replace(trial, config={}, archive=b""), paths, folder, stored), trace)
            if outcome.failed:
                self._worker.stop()  # even a merely wrong kernel may have written over the worker's own memory
            trace.enter("done")
            time.sleep(trial.settings.trace.tail_s if self.target.is_gpu else 0)
        finally:
            trace.close()
        trace.annotate(outcome, self.target.clock_mhz, self.target.is_gpu and not trial.plan.on_host)
        if outcome.failed:
            try:
                self._replace_worker()
            except DeviceLost:
                return Outcome("error", f"the device stopped answering, so this is no verdict: {outcome.reason}")
        self._idle = True
        return outcome

    def _follow(self, order: tuple[Trial, Binaries, Path, Path], trace: Trace) -> Outcome:
        """Sends the worker a trial, and listens until it has an outcome, dies or runs out of time."""
        pipe, timeout, phase = self._worker.pipe, order[0].settings.timeout, "set-up"
        deadline, self.imported = time.monotonic() + timeout, Snapshot()
        try:
            with closing(BoundedLog(order[2] / "worker.log", self._worker.output)) as log:
                pipe.send(order)
                while log.copy_until(deadline, pipe):
                    message = pipe.recv()
                    if isinstance(message, Outcome):
                        return message
                    if isinstance(message, Snapshot):
                        self.imported = message
                    else:
                        phase = message
                        trace.enter(phase)
        except (EOFError, ConnectionError):
            status = self._worker.stop(patience=1)
            cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
            return Outcome(
                "crashed", ": ".join([f"the worker died in the phase {phase!r} ({cause})", *_last_words(order[2])])
            )
        return Outcome(
            "timeout", f"still in the phase {phase!r} after {timeout:g} s. If it is only slow, raise `timeout`."
        )


def _lasting_environment() -> dict[str, str]:
    return {name: value for name, value in python_environment().items() if name != "PYTEST_CURRENT_TEST"}


def _last_words(folder: Path) -> list[str]:
    log = folder / "worker.log"
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return [" ".join(" ".join(lines[-2:]).split())[-400:]] if lines else []  # CUDA's checking macros print two lines
