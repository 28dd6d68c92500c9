"""`profile`: one trial, and then one more run of it under Nsight Compute."""

from dataclasses import replace

from pipeline.cli.sweep import Printer, exit_code
from pipeline.cli.terminal import say
from pipeline.errors import UsageError
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import plan_sweep
from pipeline.planning.points import options_of
from pipeline.sweep.run import SweepRun


def profile(config: SweepConfig) -> int:
    points = config.points()
    if len(points) > 1:
        raise UsageError(f"profile takes one trial, and this is a sweep of {len(points)}. Give each key one value.")
    with SweepRun.open("profile", options_of(points), Printer()) as run:
        planned = plan_sweep(points, run.environment.target, config.axes)
        *baseline, trial = planned.trials
        if trial.plan.on_host:
            raise UsageError(
                f"{trial.plan.kernel} runs on the host, where Nsight Compute sees nothing. Choose another."
            )
        sweep = run.carry_out(replace(planned, trials=[*baseline, replace(trial, tools=("ncu", *trial.tools))]))
    for report in sweep.folder.trial(sweep.manifest.trials[-1]).glob("*.ncu-rep"):
        say(f"Profile: {report} (open it with ncu-ui)")
    return exit_code(sweep)
