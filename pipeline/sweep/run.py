"""An open sweep: its executor, its folder, the results so far, and their copies in `results.csv` and MLflow."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing, contextmanager
from typing import Self

import numpy as np

from pipeline import report
from pipeline.code.archive import Freshness
from pipeline.devices.architectures import nominal_target
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import PlannedSweep, plan_sweep
from pipeline.planning.parallel import plan_in_parallel
from pipeline.planning.points import options_of
from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.record import Result, write_results
from pipeline.schema.options import SweepOptions
from pipeline.schema.plan import Target
from pipeline.sweep import executors
from pipeline.sweep.environment import git_commit
from pipeline.sweep.jobs import Job, as_jobs
from pipeline.sweep.listener import Listener
from pipeline.system.storage import replacing, write_text
from pipeline.tracking.background import BackgroundLogger
from pipeline.tracking.store import Store

_MOST_REPORTED_IN_A_HURRY = 2000  # trials


def run_sweep(config: SweepConfig, listener: Listener, kind: str = "sweep") -> Sweep:
    points = config.points()
    options = options_of(points)
    if options.executor.name == "slurm":  # a mistake should not have to wait in the queue to be found
        plan_sweep(points[:100], Target("") if options.device == "cpu" else nominal_target("sm_90"))
    with SweepRun.open(kind, options, listener) as run:
        plan = plan_in_parallel if config.is_text else plan_sweep
        return run.carry_out(plan(points, run.environment.target, config.axes))


class SweepRun:
    """Open one, plan for its `environment`, and then either `carry_out` the plan, or `add` jobs while `recording`."""

    def __init__(
        self,
        kind: str,
        options: SweepOptions,
        folder: SweepFolder,
        executor: executors.Executor,
        logger: BackgroundLogger,
        listener: Listener,
    ) -> None:
        self.folder, self.executor, self.listener = folder, executor, listener
        self._kind, self._options, self._logger = kind, options, logger
        self._results: dict[str, Result] = {}
        self._freshness = Freshness(folder.inputs)
        self._next_table = 0.0
        self.environment = executor.open()

    @classmethod
    @contextmanager
    def open(cls, kind: str, options: SweepOptions, listener: Listener) -> Iterator[Self]:
        """`kind` is the command, as `sweep.json` records it. Nothing is written until the recording begins."""
        store, folder = Store.at(options.tracking.uri), SweepFolder.named(options.out)
        executor = executors.start(options, folder, listener)
        with closing(executor), closing(BackgroundLogger(store)) as logger:
            yield cls(kind, options, folder, executor, logger, listener)

    @property
    def device(self) -> str:
        target = self.environment.target
        return target.name if target.is_gpu else f"an emulated GPU ({target.name})"

    @property
    def sweep(self) -> Sweep:
        return Sweep(self.folder, self._manifest, self.results)

    @property
    def results(self) -> list[Result]:
        return [self._results[name] for name in self._manifest.trials if name in self._results]

    def carry_out(self, planned: PlannedSweep) -> Sweep:
        jobs = as_jobs(planned.trials, self.environment)
        with self.recording(planned):
            done = len(self.add(jobs))
            already = f", {done} of them already done" if done else ""
            self.listener.note(f"{len(jobs)} {'trial' if len(jobs) == 1 else 'trials'} on {self.device}{already}")
            self.watch(self.new_results(), len(jobs), done)
        return self.sweep

    def watch(self, results: Iterable[Result], total: int, done: int = 0) -> None:
        with self.listener.progress(total, done, self.folder) as show:
            for result in results:
                show(result)

    @contextmanager
    def recording(self, planned: PlannedSweep) -> Iterator[None]:
        """Claims the folder. However the block ends, the folder and MLflow are brought up to date.

        The plan starts empty, except that a tuning adds to those that the folder has.
        """
        with self.folder.claim() as manifest:
            earlier = map(self.folder.result, manifest.trials if manifest.kind == self._kind == "tune" else [])
            manifest.kind, manifest.experiment = self._kind, self._options.tracking.experiment
            manifest.environment = self.environment.versions | git_commit()
            manifest.command = self.listener.command
            self.folder.save(manifest)  # first, so that the folder is a sweep's wherever this is killed
            manifest.trials, manifest.troubles = [], []
            self._manifest = manifest
            self._store_inputs(planned)
            self._logger.begin(self.folder)
            manifest.trials = [self._keep(result).trial for result in earlier if result]
            for notice in planned.notices:
                self.listener.note(notice)
            try:
                yield
            except BaseException as error:
                manifest.troubles.append(str(error) if isinstance(error, Exception) else "the sweep was interrupted")
                raise
            finally:
                self.executor.close()
                if manifest.trials and self._kind != "verify":  # which has no times to show, and keeps nothing
                    self._conclude(in_a_hurry=isinstance(sys.exception(), SystemExit | KeyboardInterrupt))

    def _store_inputs(self, planned: PlannedSweep) -> None:
        for digest, values in planned.input_arrays.items():
            self.folder.inputs.mkdir(exist_ok=True)
            with replacing(self.folder.inputs / f"{digest}.npy") as path:
                np.save(path, values)

    def finished(self, job: Job) -> Result | None:
        """The result in the folder, unless it is to be run again or a file that it read has changed since."""
        result = self.folder.result(job.name)
        if not result or result.status == "error" or (self._options.retry and result.status != "ok"):
            return None
        is_current = self._freshness.holds(self.folder.trial(job.name), job.trial.origins, job.trial.overlay)
        return result if is_current else None

    def add(self, jobs: Sequence[Job]) -> list[Result]:
        """Extends the plan. Returns the results that were there already, and submits the other jobs."""
        self._manifest.trials = list(dict.fromkeys([*self._manifest.trials, *(job.name for job in jobs)]))
        self.folder.save(self._manifest)
        found = [self._keep(result) for result in map(self.finished, jobs) if result]
        # A kernel that takes the card down with it must not stop every continuation at the same place.
        missing = (job for job in jobs if job.name not in self._results)
        self.executor.submit(sorted(missing, key=lambda job: (self.folder.trial(job.name) / "result.json").exists()))
        return found

    def forget(self, names: Set[str]) -> None:
        """Takes trials out of the plan. Their folders stay."""
        self._manifest.trials = [name for name in self._manifest.trials if name not in names]
        for name in names:
            del self._results[name]

    def abandon_unfinished(self) -> None:
        self._manifest.trials = [result.trial for result in self.results]

    def new_results(self) -> Iterator[Result]:
        """Runs the jobs that have been added, and those that are added meanwhile."""
        for result in self.executor.results():
            self._keep(result)
            started = time.monotonic()
            if started > self._next_table:
                write_results(self.folder.path / "results.csv", self.results)
                self._next_table = started + 100 * (time.monotonic() - started)  # 1% of the time, however long it grows
            yield result

    def _keep(self, result: Result) -> Result:
        self._results[result.trial] = result
        self._logger.add(result.trial)
        return result

    def _conclude(self, in_a_hurry: bool) -> None:
        sweep = self.sweep
        self.listener.ended(sweep, self.executor.troubles)
        self._manifest.troubles += self.executor.troubles
        self.folder.save(self._manifest)
        write_results(self.folder.path / "results.csv", sweep.results)
        if in_a_hurry and len(sweep.results) > _MOST_REPORTED_IN_A_HURRY:
            self.listener.note("The report is left for later, since it would take seconds. `report` builds it.")
        else:
            write_text(self.folder.path / "report.html", report.as_html([sweep]))
            self.listener.reported(self.folder.path / "report.html")
        self.listener.tracked(
            sweep, self._logger, self._logger.finish(in_a_hurry, self.listener.note), self._options.tracking.uri
        )
