"""An open sweep: its plan, the results so far, and their copies in `results.csv` and MLflow."""

import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pipeline.results.folder import Manifest, SweepFolder
from pipeline.results.record import Result, write_results
from pipeline.sweep.executors import Executor
from pipeline.sweep.jobs import Job
from pipeline.system.storage import replacing
from pipeline.tracking.background import BackgroundLogger


class Runner:
    def __init__(
        self, folder: SweepFolder, manifest: Manifest, executor: Executor, tracker: BackgroundLogger, retry: bool
    ) -> None:
        self.folder, self.manifest, self.executor = folder, manifest, executor
        self._tracker, self._retry = tracker, retry
        self._results: dict[str, Result] = {}
        self._next_table = 0.0
        manifest.trials, manifest.troubles = [], []

    @property
    def results(self) -> list[Result]:
        return [self._results[name] for name in self.manifest.trials if name in self._results]

    def store_inputs(self, arrays: Mapping[str, np.ndarray]) -> None:
        for digest, values in arrays.items():
            self.folder.inputs.mkdir(exist_ok=True)
            with replacing(self.folder.inputs / f"{digest}.npy") as path:
                np.save(path, values)

    def finished(self, job: Job) -> Result | None:
        """The result in the folder, unless it is to be run again."""
        result = self.folder.result(job.name)
        return result if result and (result.status == "ok" if self._retry else result.status != "error") else None

    def add(self, jobs: Sequence[Job]) -> list[Result]:
        """Extends the plan. Returns the results that were there already, and submits the other jobs."""
        self.manifest.trials += [job.name for job in jobs]
        self.folder.save(self.manifest)
        found = [self._keep(result) for result in map(self.finished, jobs) if result]
        # A kernel that takes the card down with it must not stop every continuation at the same place.
        missing = (job for job in jobs if job.name not in self._results)
        self.executor.submit(sorted(missing, key=lambda job: (self.folder.trial(job.name) / "result.json").exists()))
        return found

    def abandon_unfinished(self) -> None:
        self.manifest.trials = [result.trial for result in self.results]

    def run(self) -> Iterator[Result]:
        for result in self.executor.results():
            self._keep(result)
            if (started := time.monotonic()) > self._next_table:
                write_results(self.folder.path / "results.csv", self.results)
                self._next_table = started + 100 * (time.monotonic() - started)  # 1% of the time, however long it grows
            yield result

    def _keep(self, result: Result) -> Result:
        self._results[result.trial] = result
        self._tracker.add(result.trial)
        return result

    def record(self) -> None:
        self.manifest.troubles += self.executor.troubles
        self.folder.save(self.manifest)
        write_results(self.folder.path / "results.csv", self.results)
