"""`profile`: one trial, and then one more run of it under Nsight Compute."""

from dataclasses import replace

from pipeline.cli.session import Options, Session, exit_code
from pipeline.cli.sweep import plan
from pipeline.cli.terminal import say
from pipeline.errors import UsageError
from pipeline.planning.composition import Request


def profile(request: Request) -> int:
    points = request.points()
    if len(points) > 1:
        raise UsageError(f"profile takes one trial, and this is a sweep of {len(points)}. Give each key one value.")
    with Session.open("profile", Options.of(points)) as session:
        (*baseline, trial), problems = plan(request, points, session.site.target)
        if trial.plan.on_host:
            raise UsageError(
                f"{trial.plan.kernel} runs on the host, where Nsight Compute sees nothing. Choose another."
            )
        sweep = session.run([*baseline, replace(trial, tools=("ncu", *trial.tools))], problems)
    for report in sweep.folder.trial(sweep.manifest.trials[-1]).glob("*.ncu-rep"):
        say(f"Profile: {report} (open it with ncu-ui)")
    return exit_code(sweep)
