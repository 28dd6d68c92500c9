"""Deals jobs to runners, and deals those of a lost runner again."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from pipeline.errors import DeviceLost, UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.sweep.environment import Environment
from pipeline.sweep.jobs import Job

_COMPILED_AHEAD = 256  # jobs that a runner compiles ahead
Note = Callable[[str], None]  # tells the user


class AnyRunner(Protocol):
    def open(self) -> Environment: ...

    def prepare(self, job: Job) -> None: ...

    def run(self, job: Job, folder: Path, stored: Path) -> Result: ...

    def waits_for(self) -> str:
        """Who has the card, if `run` has been waiting for it."""

    def close(self) -> None: ...


class Pool:
    """Only the caller's thread saves results, so the death of workers in an interrupted sweep is never recorded."""

    def __init__(self, runners: Sequence[AnyRunner], folder: SweepFolder, needs_all: bool, note: Note) -> None:
        self._folder, self._needs_all, self._note = folder, needs_all, note
        self._waits_noted: set[tuple[AnyRunner, str]] = set()
        self._waiting: deque[Job] = deque()
        self._queues: dict[AnyRunner, deque[Job]] = {runner: deque() for runner in runners}
        self._running: dict[AnyRunner, Job] = {}
        self._answers: queue.SimpleQueue[tuple[AnyRunner, Result | Exception]] = queue.SimpleQueue()
        self.troubles: list[str] = []

    def open(self) -> Environment:
        first: Environment | None = None
        for runner in list(self._queues):
            try:
                found = runner.open()
                first = first or found
                if found.toolchain != first.toolchain:
                    raise UsageError(f"it is {found}, and this sweep runs on {first}. Give each kind its own sweep.")
            except (UsageError, DeviceLost) as error:
                if self._needs_all or len(self._queues) == 1:
                    raise UsageError(f"{runner}: {error}" if len(self._queues) > 1 else str(error)) from None
                self._drop(runner, f"{runner} is left out: {error}")
        assert first
        return first

    def close(self) -> None:
        for runner in self._queues:
            runner.close()

    def submit(self, jobs: Sequence[Job]) -> None:
        self._waiting += jobs

    def withdraw(self) -> None:
        for jobs in (self._waiting, *self._queues.values()):
            jobs.clear()

    def results(self) -> Iterator[Result]:
        while self._dispatch():
            runner, answer = self._next_answer()
            job = self._running.pop(runner)
            if isinstance(answer, DeviceLost):
                self._queues[runner].appendleft(job)
                self._drop(runner, f"{runner} stopped answering, and was not used again: {answer}")
            elif isinstance(answer, Exception):
                raise answer
            else:
                answer.save(self._folder.trial(job.name))
                self._dispatch()  # the card works while the result is shown
                yield answer

    def _next_answer(self) -> tuple[AnyRunner, Result | Exception]:
        while True:
            with suppress(queue.Empty):
                return self._answers.get(timeout=1)
            for runner in self._running:
                holder = runner.waits_for()
                if holder and (runner, holder) not in self._waits_noted:
                    self._waits_noted.add((runner, holder))
                    self._note(f"Waiting for {runner}, which is in use by {holder}. Sweeps take turns, a trial each.")

    def _drop(self, runner: AnyRunner, trouble: str) -> None:
        self.troubles.append(trouble)
        self._waiting.extendleft(reversed(self._queues.pop(runner)))
        runner.close()

    def _dispatch(self) -> bool:
        """Deals out the waiting jobs, and starts one on each idle runner. Returns whether anything is running."""
        share = -(-(len(self._waiting) + sum(map(len, self._queues.values()))) // max(len(self._queues), 1))
        for runner, own in self._queues.items():
            while self._waiting and len(own) < min(_COMPILED_AHEAD, share):
                own.append(self._waiting.popleft())
                runner.prepare(own[-1])
        for runner, own in self._queues.items():
            fullest = max(self._queues.values(), key=len)
            if fullest and runner not in self._running:
                job = own.popleft() if own else fullest.pop()  # a runner with none left takes another's last
                self._running[runner] = job
                threading.Thread(target=self._run, args=[runner, job], daemon=True).start()
        return bool(self._running)

    def _run(self, runner: AnyRunner, job: Job) -> None:
        try:
            folder = self._folder.start_trial(job.name)
            self._answers.put((runner, runner.run(job, folder.resolve(), self._folder.inputs.resolve())))
        except Exception as error:
            self._answers.put((runner, error))
