"""`tune` as a whole: shares a budget of time among the problems, and tunes each."""

import re
import time
from dataclasses import replace

from pipeline.errors import UsageError
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import plan_sweep
from pipeline.planning.points import options_of
from pipeline.results.folder import Sweep
from pipeline.schema.plan import Trial
from pipeline.sweep.jobs import as_jobs
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import SweepRun
from pipeline.tuning.tuner import MOST_PLANNED, Tuner, configurations


def parse_budget(text: str) -> float:
    if not (parts := re.fullmatch(r"(\d+\.?\d*) ?(s?|m|min|h)", text.lower())) or not float(parts[1]):
        raise UsageError(f"budget={text} is not a time. Write it like 60s, 5m or 1h.")
    return float(parts[1]) * {"m": 60, "min": 60, "h": 3600}.get(parts[2], 1)


def tune_sweep(config: SweepConfig, listener: Listener, seconds: float, most_trials: int | None) -> Sweep:
    if most_trials is not None and (not isinstance(most_trials, int) or most_trials < 1):
        raise UsageError(f"trials must be at least 1, and a whole number, not {most_trials!r}")
    deadline, given = time.monotonic() + seconds, config.points()
    options, spaces = options_of(given), list(map(configurations, given))
    if options.executor.name == "slurm":
        raise UsageError("tune chooses each trial from the results so far, which an array cannot. Run it under srun.")
    with SweepRun.open("tune", options, listener) as run:
        planned = plan_sweep([point for points, _ in spaces for point in points], run.environment.target, config.axes)
        if (largest := max(count for _, count in spaces)) > MOST_PLANNED:
            notice = f"Of {largest:,} combinations, a random {MOST_PLANNED:,} are considered."
            planned = replace(planned, notices=[*planned.notices, notice])
        names = {point.kernel.name for point in given}
        groups: dict[object, list[Trial]] = {}
        for trial in planned.trials:
            if trial.plan.kernel in names:
                groups.setdefault((trial.problem_id, trial.settings), []).append(trial)
        as_jobs(planned.trials[-1:], run.environment)  # a missing tool is found before the search, not after it
        with run.recording(planned):
            for position, group in enumerate(groups.values()):
                # Where nothing can run, the first skip is recorded, to say why.
                valid = [trial for trial in group if not trial.plan.skip]
                problem, tuner = group[0].plan.problem, Tuner(valid or group[:1], run.environment, run)
                listener.note(
                    f"{problem.op} {problem.dtype} {problem.size}: {len(valid)} configurations on {run.device}"
                )
                share = (deadline - time.monotonic()) / (len(groups) - position)
                most = min(len(valid) or 1, most_trials or len(group))
                run.watch(tuner.run(share, most), most)
                listener.note(f"Tried {min(len(tuner.screened), len(valid))} of {len(valid)}.")
    return run.sweep
