"""`tune`: search each problem's configurations within a budget."""

import re
import time

from pipeline.cli.session import Options, Session, command_line, exit_code
from pipeline.cli.sweep import plan
from pipeline.cli.terminal import say
from pipeline.errors import UsageError
from pipeline.planning.composition import Request
from pipeline.results.ranking import best_of_each
from pipeline.schema.plan import Trial
from pipeline.sweep.jobs import as_jobs
from pipeline.tuning.tuner import MOST_PLANNED, Tuner, configurations


def parse_budget(text: str) -> float:
    if not (parts := re.fullmatch(r"(\d+\.?\d*) ?(s?|m|min|h)", text.lower())) or not float(parts[1]):
        raise UsageError(f"budget={text} is not a time. Write it like 60s, 5m or 1h.")
    return float(parts[1]) * {"m": 60, "min": 60, "h": 3600}.get(parts[2], 1)


def tune(request: Request, seconds: float, most_trials: int | None) -> int:
    deadline, given = time.monotonic() + seconds, request.points()
    options, spaces = Options.of(given), list(map(configurations, given))
    if options.executor.name == "slurm":
        raise UsageError("tune chooses each trial from the results so far, which an array cannot. Run it under srun.")
    with Session.open("tune", options) as session:
        trials, problems = plan(request, [point for points, _ in spaces for point in points], session.site.target)
        if (largest := max(count for _, count in spaces)) > MOST_PLANNED:
            problems.notices[f"Of {largest:,} combinations, a random {MOST_PLANNED:,} are considered."] = None
        names = {point.kernel.name for point in given}
        fields: dict[object, list[Trial]] = {}
        for trial in trials:
            if trial.plan.kernel in names:
                fields.setdefault((trial.problem_id, trial.settings), []).append(trial)
        as_jobs(trials[-1:], session.site)  # a missing tool is found before the search, not after it
        with session.recording(problems) as runner:
            for position, field in enumerate(fields.values()):
                # Where nothing can run, the first skip is recorded, to say why.
                valid = [trial for trial in field if not trial.plan.skip]
                problem, tuner = field[0].plan.problem, Tuner(valid or field[:1], session.site, runner)
                say(f"{problem.op} {problem.dtype} {problem.size}: {len(valid)} configurations on {session.device}")
                share = (deadline - time.monotonic()) / (len(fields) - position)
                most = min(len(valid) or 1, most_trials or len(field))
                session.watch(tuner.run(share, most), most)
                say(f"Tried {min(len(tuner.screened), len(valid))} of {len(valid)}.")
    if found := [best for best in best_of_each(session.sweep.results) if best.winner.stage == "final"]:
        say("\n".join(["\nWinners", *map(str, found)]), "bold")
        say(f"Export:  {command_line('export', session.folder.path)}")
    return exit_code(session.sweep)
