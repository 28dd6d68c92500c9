"""Deals jobs to stations, and deals those of a lost station again."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from pipeline.errors import DeviceLost, UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.sweep.environment import Site
from pipeline.sweep.jobs import Job

_HAND = 256  # jobs that a station compiles ahead


class AnyStation(Protocol):
    def open(self) -> Site: ...

    def prepare(self, job: Job) -> None: ...

    def run(self, job: Job, folder: Path, stored: Path) -> Result: ...

    def close(self) -> None: ...


class Pool:
    """Only the caller's thread saves results, so the death of workers in an interrupted sweep is never recorded."""

    def __init__(self, stations: Sequence[AnyStation], folder: SweepFolder, needs_all: bool) -> None:
        self._folder, self._needs_all = folder, needs_all
        self._waiting: deque[Job] = deque()
        self._hands: dict[AnyStation, deque[Job]] = {station: deque() for station in stations}
        self._running: dict[AnyStation, Job] = {}
        self._answers: queue.SimpleQueue[tuple[AnyStation, Result | Exception]] = queue.SimpleQueue()
        self.troubles: list[str] = []

    def open(self) -> Site:
        first: Site | None = None
        for station in list(self._hands):
            try:
                site = station.open()
                if site.toolchain != (first := first or site).toolchain:
                    raise UsageError(f"it is {site}, and this sweep runs on {first}. Give each kind its own sweep.")
            except (UsageError, DeviceLost) as error:
                if self._needs_all or len(self._hands) == 1:
                    raise UsageError(f"{station}: {error}" if len(self._hands) > 1 else str(error)) from None
                self._drop(station, f"{station} is left out: {error}")
        assert first
        return first

    def close(self) -> None:
        for station in self._hands:
            station.close()

    def submit(self, jobs: Sequence[Job]) -> None:
        self._waiting += jobs

    def withdraw(self) -> None:
        for jobs in (self._waiting, *self._hands.values()):
            jobs.clear()

    def results(self) -> Iterator[Result]:
        while self._deal():
            station, answer = self._answers.get()
            job = self._running.pop(station)
            if isinstance(answer, DeviceLost):
                self._hands[station].appendleft(job)
                self._drop(station, f"{station} stopped answering, and was not used again: {answer}")
            elif isinstance(answer, Exception):
                raise answer
            else:
                answer.save(self._folder.trial(job.name))
                self._deal()  # the card works while the result is shown
                yield answer

    def _drop(self, station: AnyStation, trouble: str) -> None:
        self.troubles.append(trouble)
        self._waiting.extendleft(reversed(self._hands.pop(station)))
        station.close()

    def _deal(self) -> bool:
        """Whether anything is running."""
        share = -(-(len(self._waiting) + sum(map(len, self._hands.values()))) // max(len(self._hands), 1))
        for station, hand in self._hands.items():
            while self._waiting and len(hand) < min(_HAND, share):
                hand.append(self._waiting.popleft())
                station.prepare(hand[-1])
        for station, hand in self._hands.items():
            if station not in self._running and (fullest := max(self._hands.values(), key=len)):
                self._running[station] = job = hand.popleft() if hand else fullest.pop()
                threading.Thread(target=self._run, args=[station, job], daemon=True).start()
        return bool(self._running)

    def _run(self, station: AnyStation, job: Job) -> None:
        try:
            folder = self._folder.start_trial(job.name)
            self._answers.put((station, station.run(job, folder.resolve(), self._folder.inputs.resolve())))
        except Exception as error:
            self._answers.put((station, error))
