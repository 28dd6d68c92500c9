"""`compare --confirm`: rebuilds both sides of each suspect, and runs the new one with the old one as its baseline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.planning.composition import Axes, SweepConfig
from pipeline.planning.expansion import PlannedSweep, plan_sweep
from pipeline.planning.points import Point, options_of
from pipeline.planning.restore import restore
from pipeline.results.comparison import Change, confirmed
from pipeline.results.folder import Sweep
from pipeline.results.record import Result
from pipeline.sweep.jobs import as_jobs
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import SweepRun

_ONLY_TIMED: Axes = {"baseline": [None], "figures": [None], "energy": [False], "warmup": [None], "iterations": [None]}


def confirm(
    base: Sweep, new: Sweep, changes: Sequence[Change], threshold: float, axes: Axes, listener: Listener
) -> list[Change]:
    """`axes` are further keys for the confirming trials."""

    def points(sweep: Sweep, result: Result | None) -> list[Point]:
        assert result
        return SweepConfig(_ONLY_TIMED | axes, stored=restore(sweep.folder.trial(result.trial))).points()

    revised = list(changes)
    suspects = [index for index, change in enumerate(changes) if change.is_suspect]
    if not suspects:
        return revised
    sides = [(points(base, changes[index].base), points(new, changes[index].new)) for index in suspects]
    with SweepRun.open("confirm", options_of(sides[0][1]), listener) as run:
        trials, arrays = [], dict[str, np.ndarray]()
        for pair in sides:
            before, after = (plan_sweep(side, run.environment.target) for side in pair)
            trials.append(replace(after.trials[0], baseline=before.trials[0].plan, tools=(), stage="against the base"))
            arrays |= {**before.input_arrays, **after.input_arrays}
        results = {result.trial: result for result in run.carry_out(PlannedSweep(trials, arrays, [])).results}
    for index, trial in zip(suspects, trials, strict=True):
        if result := results.get(as_jobs([trial], run.environment)[0].name):
            revised[index] = confirmed(changes[index], result, len(suspects), threshold)
    return revised
