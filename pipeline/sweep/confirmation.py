"""`compare --confirm`: rebuilds both sides of each suspect, and times them side by side until the change is clear."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from pipeline.planning.composition import Axes, SweepConfig
from pipeline.planning.expansion import PlannedSweep, plan_sweep
from pipeline.planning.points import Point, options_of
from pipeline.planning.restore import restore
from pipeline.results.comparison import Change
from pipeline.results.duels import Duel, confirmed, is_settled
from pipeline.results.folder import Sweep
from pipeline.results.record import Result
from pipeline.schema.plan import Trial
from pipeline.sweep.jobs import Job, as_jobs
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import SweepRun

_ONLY_TIMED: Axes = {"baseline": [None], "figures": [None], "energy": [False], "warmup": [None], "iterations": [None]}
_AGAINST_OLD, _AGAINST_NEW = "against the base", "against the new version"


@dataclass
class _Suspect:
    index: int
    change: Change
    old: Trial
    new: Trial
    duels: list[Duel] = field(default_factory=list)
    is_settled: bool = False

    def jobs(self, run: SweepRun, number: int) -> list[Job]:
        """Each side is the other's baseline once, so that neither keeps the better place in memory."""
        trials = [
            replace(self.new, baseline=self.old.plan, tools=(), stage=_AGAINST_OLD),
            replace(self.old, baseline=self.new.plan, tools=(), stage=_AGAINST_NEW, settings=self.new.settings),
        ]
        return [replace(job, name=f"{job.name}-{number}") for job in as_jobs(trials, run.environment)]

    def hear(self, run: SweepRun, results: Sequence[Result | None], comparisons: int, threshold: float) -> None:
        for result in results:
            if result is None or "vs_baseline" not in result.metrics:
                why = (result.reason or "; ".join(result.flags)) if result else "it did not run"
                self.change, self.is_settled = replace(self.change, note=f"not confirmed: {why}"), True
                return
            path = run.folder.trial(result.trial) / "samples.csv"
            _, own, other = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2, unpack=True)
            old, new = (other, own) if result.stage == _AGAINST_OLD else (own, other)
            self.duels.append(Duel.of(result, old, new))
        self.change = confirmed(self.change, self.duels, comparisons, threshold)
        self.is_settled = is_settled(self.change, self.duels)


def confirm(
    base: Sweep, new: Sweep, changes: Sequence[Change], threshold: float, axes: Axes, listener: Listener
) -> list[Change]:
    """`axes` are further keys for the confirming trials."""

    def points(sweep: Sweep, result: Result | None) -> list[Point]:
        assert result
        by_time: Axes = {"objective": [None]} if result.objective == "energy" else {}
        return SweepConfig(_ONLY_TIMED | by_time | axes, stored=restore(sweep.folder.trial(result.trial))).points()

    revised = list(changes)
    sides = {
        index: (points(base, change.base), points(new, change.new))
        for index, change in enumerate(changes)
        if change.is_suspect
    }
    if not sides:
        return revised
    with SweepRun.open("confirm", options_of(next(iter(sides.values()))[1]), listener) as run:
        suspects, arrays = [], dict[str, np.ndarray]()
        for index, pair in sides.items():
            before, after = (plan_sweep(side, run.environment.target) for side in pair)
            if before.trials[0].plan == after.trials[0].plan:
                revised[index] = replace(changes[index], verdict="same", ratio=(1, 1, 1), note="both are the same code")
                continue
            suspects.append(_Suspect(index, changes[index], before.trials[0], after.trials[0]))
            arrays |= {**before.input_arrays, **after.input_arrays}
        if suspects:
            with run.recording(PlannedSweep([], arrays, [])):
                _settle(run, suspects, threshold)
    for suspect in suspects:
        revised[suspect.index] = suspect.change
    return revised


def _settle(run: SweepRun, suspects: Sequence[_Suspect], threshold: float) -> None:
    run.listener.note(f"Timing {len(suspects)} of the trials beside their old versions, on {run.device}")
    for number in count(1):
        pending = [(suspect, suspect.jobs(run, number)) for suspect in suspects if not suspect.is_settled]
        if not pending:
            return
        jobs = {job.name: job for _, pair in pending for job in pair}
        done = len(run.add(list(jobs.values())))
        run.watch(run.new_results(), len(jobs), done)
        results = {result.trial: result for result in run.results}
        for suspect, pair in pending:
            suspect.hear(run, [results.get(job.name) for job in pair], len(suspects), threshold)
