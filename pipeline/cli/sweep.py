"""The default command: plan a sweep, run it, and show the results."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Literal

from pipeline.cli.composition import Request
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result, write_results
from pipeline.review.store import Store
from pipeline.review.terminal import print_results, progress, say
from pipeline.spec.errors import UsageError
from pipeline.spec.plan import Trial
from pipeline.spec.schema import Strict, validated
from pipeline.sweep.expansion import Point, expand
from pipeline.sweep.problems import Problems
from pipeline.sweep.runner import Runner
from pipeline.sweep.supervisor import Supervisor
from pipeline.sweep.tracker import Tracker


class Tracking(Strict):
    uri: str | None
    experiment: str


class Options(Strict):
    """The keys that hold for a whole sweep."""

    device: Literal["auto", "cuda", "cpu"]
    executor: Literal["local"]
    out: str | None
    retry: bool
    tracking: Tracking

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Options":
        values = {key: points[0].config[key] for key in cls.model_fields}
        for key in ("device", "executor", "out", "retry"):
            if any(point.config[key] != values[key] for point in points):
                raise UsageError(f"{key} cannot be swept. Run one sweep for each value.")
        return validated(cls, values)


def run_sweep(request: Request) -> int:
    with closing(Supervisor()) as supervisor, closing(Tracker()) as tracker:
        points = request.points()
        options = Options.of(points)
        store, folder = Store.at(options.tracking.uri), SweepFolder.named(options.out)
        target = supervisor.open(options.device)
        problems = Problems(target.is_gpu, request.code_folders)
        trials = expand(points, problems, target)
        _check_inputs_are_used(request, trials)
        runner = Runner(trials, folder, supervisor)
        with folder.claim() as manifest:
            manifest.experiment, manifest.environment = options.tracking.experiment, runner.environment
            manifest.trials = list(runner.trials)
            manifest.command = shlex.join(["python", "-m", "pipeline", *map(_without_password, sys.argv[1:])])
            folder.save(manifest)
            runner.store_inputs(problems.stored)
            runner.resume(options.retry)
            tracker.begin(store, folder)
            where = target.name if target.is_gpu else f"an emulated GPU ({target.name})"
            done = f", {len(runner.results)} of them already done" if runner.results else ""
            say("\n".join([f"{len(trials)} trial{'s' * (len(trials) != 1)} on {where}{done}", *problems.notices]))
            try:
                _run(runner, folder, tracker)
            finally:
                supervisor.close()
                results = [runner.results[name] for name in runner.trials if name in runner.results]
                _conclude(results, len(trials), folder, tracker, store, options)
    return int(any(result.failed for result in results) or not any(result.status == "ok" for result in results))


def _without_password(word: str) -> str:
    key, _, uri = word.partition("=")
    return f"{key}={Store(uri)}" if key.lstrip("+") == "tracking.uri" else word


def _check_inputs_are_used(request: Request, trials: Sequence[Trial]) -> None:
    used = {f"inputs.{name}" for trial in trials for name in trial.plan.problem.inputs}
    for word in request.overrides:
        if (key := word.partition("=")[0].lstrip("+")).startswith("inputs.") and key not in used:
            raise UsageError(f"no trial reads {key} with these options. Set the option that reads it, or leave it out.")


def _run(runner: Runner, folder: SweepFolder, tracker: Tracker) -> None:
    for name in runner.results:
        tracker.add(name)
    with progress(len(runner.trials), len(runner.results), folder) as report:
        for result in runner.run():
            tracker.add(result.trial)
            report(result)


def _conclude(
    results: Sequence[Result], planned: int, folder: SweepFolder, tracker: Tracker, store: Store, options: Options
) -> None:
    write_results(folder.path / "results.csv", results)
    print_results(results, planned)
    say(f"Results: {folder.path}")
    again = shlex.quote(f"out={folder.path}")
    if len(results) < planned:
        say(f"To continue, run the same command with {again}")
    if failure := tracker.finish():
        say(f"MLflow at {store} is not up to date: {failure}", "yellow")
        say(f"Nothing is lost. The same command with {again} sends what is missing.", "yellow")
    elif store.uri.startswith("http"):
        say(f"MLflow:  {store}")
    else:
        chosen = [_without_password(f"tracking.uri={options.tracking.uri}")] if options.tracking.uri else []
        say(f"MLflow:  {shlex.join(['python', '-m', 'pipeline', 'ui', *chosen])}")
