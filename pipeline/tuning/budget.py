"""`tune` as a whole: shares a budget of time among the problems, and tunes each."""

import math
import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.errors import UsageError
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import SweepPlanner
from pipeline.planning.points import Point, options_of
from pipeline.results.folder import Sweep
from pipeline.results.ranking import FINAL, SCREENING, best_of_each, groups, shape_label, tuning_key
from pipeline.results.record import Outcome, Result
from pipeline.sweep.jobs import as_jobs
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import SweepRun
from pipeline.tuning.tuner import Tuner


def parse_budget(text: str) -> float:
    parts = re.fullmatch(r"(\d+\.?\d*) ?(s?|m|min|h)", text.lower())
    if not parts or not float(parts[1]):
        raise UsageError(f"budget={text} is not a time. Write it like 60s, 5m or 1h.")
    return float(parts[1]) * {"m": 60, "min": 60, "h": 3600}.get(parts[2], 1)


class Tuning(NamedTuple):
    sweep: Sweep  # with the winners of the folder's earlier tunings
    own: Sweep  # without them


def tune_sweep(config: SweepConfig, listener: Listener, seconds: float, most_trials: int | None) -> Tuning:
    if most_trials is not None and (not isinstance(most_trials, int) or most_trials < 1):
        raise UsageError(f"trials must be at least 1, and a whole number, not {most_trials!r}")
    deadline, points = time.monotonic() + seconds, config.points()
    options = options_of(points)
    if options.executor.name == "slurm":
        raise UsageError("tune chooses each trial from the results so far, which an array cannot. Run it under srun.")
    with SweepRun.open("tune", options, listener) as run:
        planner = SweepPlanner(run.environment.target)
        defaults = [planner.trials(point)[-1] for point in points]
        planner.check_inputs_are_read(points, config.axes)
        as_jobs(defaults, run.environment)  # a missing tool is found before the search, and not after it
        problems: dict[object, list[Point]] = {}
        for point in points:
            problems.setdefault((planner.problem_id(point), point.settings, point.objective), []).append(point)
        with run.recording(planner.planned(defaults)):
            earlier = {result.trial: result for result in run.results}
            for position, group in enumerate(problems.values()):
                share = (deadline - time.monotonic()) / (len(problems) - position)
                _tune_problem(run, planner, group, earlier, share, most_trials)
    sweep = run.sweep
    own = [result for result in sweep.results if result.trial not in earlier]
    names = [name for name in sweep.manifest.trials if name not in earlier]
    return Tuning(sweep, Sweep(sweep.folder, replace(sweep.manifest, trials=names), own))


def _tune_problem(
    run: SweepRun,
    planner: SweepPlanner,
    points: Sequence[Point],
    earlier: dict[str, Result],
    seconds: float,
    most_trials: int | None,
) -> None:
    """`earlier` has the results that the folder held before this command. Those that it replaces are taken out."""
    trial, tuner = planner.trials(points[0])[-1], Tuner(run, planner, points, seconds)
    # Only its description matters: which problem, on which device, under which conditions.
    sample = as_jobs([trial], run.environment)[0].result(Outcome(), run.environment, 0)
    replaced = _replaced(list(earlier.values()), sample, {point.kernel.name for point in points})

    def forget(results: Sequence[Result]) -> None:
        run.forget({earlier.pop(result.trial).trial for result in results})

    screened = [result for result in replaced if result.stage == SCREENING]
    winners = _nearest_winners(run.results, sample)
    forget(screened)
    tuner.prepare(screened, winners)
    count = len(tuner.candidates.found)
    so_far = "" if tuner.candidates.is_complete else f" so far, of {tuner.candidates.combinations:,} combinations,"
    problem = f"{sample.op} {sample.dtype} {shape_label(sample)}"
    run.listener.note(f"{problem}: {count:,} configurations{so_far} on {run.device}")

    def stages() -> Iterator[Result]:
        yield from tuner.screen(most_trials)
        # Only now does the old winner go, so that an interrupted screening leaves it in place.
        forget([result for result in replaced if result.stage != SCREENING])
        yield from tuner.decide()

    run.watch(stages(), min(count, most_trials or count), len(tuner.screened))
    found = "" if tuner.candidates.is_complete else " found"
    run.listener.note(f"Tried {len(tuner.screened):,} of {len(tuner.candidates.found):,}{found}.")


def _replaced(earlier: Sequence[Result], sample: Result, kernels: Collection[str]) -> list[Result]:
    """What a new tuning replaces: its kernels' trials on the same problem, and any final that they had a part in."""
    same = [result for result in earlier if tuning_key(result) == tuning_key(sample)]
    finals = (group for group in groups(same) if group[0].stage == FINAL)
    rivals = {each.kernel for group in finals if any(one.kernel in kernels for one in group) for each in group}
    return [each for each in same if each.kernel in kernels or (each.kernel in rivals and each.stage != SCREENING)]


def _nearest_winners(results: Sequence[Result], sample: Result) -> list[Result]:
    """The winners of the operation's tunings so far, from the problem that is most like this one."""

    def distance(winner: Result) -> tuple[bool, bool, float]:
        ratios = (max(extent, 1) / max(sample.sizes.get(name, extent), 1) for name, extent in winner.sizes.items())
        return winner.dtype != sample.dtype, winner.options != sample.options, sum(abs(math.log(r)) for r in ratios)

    finals = [result for result in results if result.stage == FINAL and result.op == sample.op]
    return sorted((best.winner for best in best_of_each(finals)), key=distance)
