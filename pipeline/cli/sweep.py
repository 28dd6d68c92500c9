"""The default command: plan a sweep, run it, and show the results."""

from collections.abc import Sequence

from pipeline.cli.session import Options, Session, exit_code
from pipeline.devices.architectures import nominal_target
from pipeline.errors import UsageError
from pipeline.planning.composition import Request
from pipeline.planning.expansion import Point, expand
from pipeline.planning.problems import Problems
from pipeline.schema.plan import Target, Trial


def plan(request: Request, points: Sequence[Point], target: Target) -> tuple[list[Trial], Problems]:
    problems = Problems(target.is_gpu, request.code_folders, kept=dict(request.stored.tables if request.stored else {}))
    trials = expand(points, problems, target)
    used = {f"inputs.{name}" for trial in trials for name in trial.plan.problem.inputs}
    for word in request.overrides:
        if (key := word.partition("=")[0].lstrip("+")).startswith("inputs.") and key not in used:
            raise UsageError(f"no trial reads {key} with these options. Set the option that reads it, or leave it out.")
    return trials, problems


def run_sweep(request: Request, kind: str = "sweep") -> int:
    points = request.points()
    options = Options.of(points)
    if options.executor.name == "slurm":  # a mistake should not have to wait in the queue to be found
        plan(request, points[:100], Target("") if options.device == "cpu" else nominal_target("sm_90"))
    with Session.open(kind, options) as session:
        return exit_code(session.run(*plan(request, points, session.site.target)))
