"""`verify`: validation alone, with no timing, no MLflow and no folder left behind."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace

from pipeline.errors import UsageError
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import plan_sweep
from pipeline.planning.points import options_of
from pipeline.results.record import Result
from pipeline.schema.options import Tracking
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import SweepRun

_MOST_REASONS = 10


def verify_sweep(config: SweepConfig, listener: Listener) -> tuple[list[Result], str]:
    """Returns the results, and why they are no pass. That is empty if they are one."""
    points = [replace(point, baseline=None, figures=None) for point in config.points()]
    options = options_of(points)
    if "out" in config.axes or options.executor.name == "slurm":
        raise UsageError("verify keeps no folder, so it takes no `out` and no Slurm. Run the same keys as a sweep.")
    with tempfile.TemporaryDirectory() as folder:
        options = options.model_copy(update={"out": folder, "tracking": Tracking(uri="none", experiment="")})
        with SweepRun.open("verify", options, listener) as run:
            planned = plan_sweep(points, run.environment.target, config.axes)
            sweep = run.carry_out(replace(planned, trials=[replace(trial, is_timed=False) for trial in planned.trials]))
    if failed := [result for result in sweep.results if result.failed]:
        return sweep.results, f"{len(failed)} of {len(sweep.results)} trials failed:\n{_reasons(failed)}"
    if sweep.not_run:
        return sweep.results, f"{len(sweep.not_run)} trials did not run: {'; '.join(run.executor.troubles)}"
    if not any(result.status == "ok" for result in sweep.results):
        return sweep.results, f"no trial ran:\n{_reasons(sweep.results)}"
    return sweep.results, ""


def _reasons(results: Sequence[Result]) -> str:
    return "\n".join(f"  {result.label}: {result.status}, {result.reason}" for result in results[:_MOST_REASONS])
