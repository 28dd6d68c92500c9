"""What every command that runs trials shares: the executor, the folder, MLflow, and the closing summary."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Literal

from pipeline import report
from pipeline.cli.terminal import print_results, progress, say
from pipeline.errors import UsageError
from pipeline.planning.expansion import Point
from pipeline.planning.problems import Problems
from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.ranking import status_counts
from pipeline.results.record import Result
from pipeline.schema.keys import Strict, validated
from pipeline.schema.plan import Trial
from pipeline.sweep import executors
from pipeline.sweep.environment import Environment, git_commit
from pipeline.sweep.jobs import as_jobs
from pipeline.sweep.runner import Runner
from pipeline.system.credentials import without_password
from pipeline.system.storage import write_text
from pipeline.tracking.background import BackgroundLogger
from pipeline.tracking.store import Store


class Tracking(Strict):
    uri: str | None
    experiment: str


class Options(Strict):
    """The keys that hold for a whole sweep."""

    device: Literal["auto", "cuda", "cpu"]
    gpus: str | None
    executor: executors.Choice
    out: str | None
    retry: bool
    tracking: Tracking

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Options":
        values = {key: points[0].general(key) for key in cls.model_fields}
        for key in ("device", "executor", "out", "retry"):
            if any(point.config[key] != values[key] for point in points):
                raise UsageError(f"{key} cannot be swept. Run one sweep for each value.")
        gpus = values["gpus"]
        values["gpus"] = ",".join(map(str, gpus)) if isinstance(gpus, list) else None if gpus is None else str(gpus)
        return validated(cls, values)


@dataclass
class Session:
    kind: str
    options: Options
    folder: SweepFolder
    executor: executors.Executor
    tracker: BackgroundLogger
    site: Environment

    @classmethod
    @contextmanager
    def open(cls, kind: str, options: Options) -> Iterator["Session"]:
        store, folder = Store.at(options.tracking.uri), SweepFolder.named(options.out)
        executor = executors.start(options.executor, options.device, options.gpus, folder)
        with closing(executor), closing(BackgroundLogger(store)) as tracker:
            yield cls(kind, options, folder, executor, tracker, executor.open())

    def run(self, trials: Sequence[Trial], problems: Problems) -> Sweep:
        jobs = as_jobs(trials, self.site)
        with self.recording(problems) as runner:
            done = len(runner.add(jobs))
            already = f", {done} of them already done" if done else ""
            say(f"{len(jobs)} trial{'s' * (len(jobs) != 1)} on {self.device}{already}")
            self.watch(runner.run(), len(jobs), done)
        return self.sweep

    @property
    def device(self) -> str:
        target = self.site.target
        return target.name if target.is_gpu else f"an emulated GPU ({target.name})"

    def watch(self, results: Iterable[Result], total: int, done: int = 0) -> None:
        with progress(total, done, self.folder) as show:
            for result in results:
                show(result)

    @contextmanager
    def recording(self, problems: Problems) -> Iterator[Runner]:
        """However the block ends, the folder and MLflow are brought up to date."""
        with self.folder.claim() as manifest:
            manifest.kind, manifest.experiment = self.kind, self.options.tracking.experiment
            manifest.environment = self.site.environment | git_commit()
            manifest.command = command_line(*sys.argv[1:])
            self.folder.save(manifest)  # first, so that the folder is a sweep's wherever this is killed
            runner = Runner(self.folder, manifest, self.executor, self.tracker, self.options.retry)
            runner.store_inputs(problems.stored)
            self.tracker.begin(self.folder)
            for notice in problems.notices:
                say(notice)
            try:
                yield runner
            except BaseException as error:
                manifest.troubles.append(str(error) if isinstance(error, Exception) else "the sweep was interrupted")
                raise
            finally:
                self.executor.close()
                if manifest.trials:
                    self._conclude(runner, in_a_hurry=isinstance(sys.exception(), SystemExit))

    def _conclude(self, runner: Runner, in_a_hurry: bool) -> None:
        self.sweep = sweep = Sweep(self.folder, runner.manifest, runner.results)
        print_results(sweep.results)
        say(f"\n{status_counts(sweep)}")
        for trouble in self.executor.troubles:
            say(trouble, "red")
        if sweep.not_run:
            say(f"To continue, run the same command with {shlex.quote(f'out={self.folder.path}')}")
        runner.record()
        say(f"Results: {self.folder.path}")
        write_text(self.folder.path / "report.html", report.as_html([sweep]))
        say(f"Report:  {self.folder.path / 'report.html'}")
        store, uri = self.tracker.store, self.options.tracking.uri
        chosen = [f"tracking.uri={uri}"] if uri else []
        if failure := self.tracker.finish(in_a_hurry):
            say(f"MLflow at {store} is not up to date: {failure}", "yellow")
            say(f"Nothing is lost. Send the rest with: {command_line('sync', self.folder.path, *chosen)}", "yellow")
        elif not store.is_off:
            say(f"MLflow:  {store if store.uri.startswith('http') else command_line('ui', *chosen)}")


def command_line(*words: object) -> str:
    return shlex.join(["python", "-m", "pipeline", *(str(without_password(word)) for word in words)])


def exit_code(sweep: Sweep) -> int:
    ran = any(result.status == "ok" for result in sweep.results)
    return int(not ran or bool(sweep.not_run) or any(result.failed for result in sweep.results))
