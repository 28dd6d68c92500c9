"""`tune`: search each problem's configurations within a budget."""

from pipeline.cli.sweep import Printer, command_line, exit_code
from pipeline.cli.terminal import say
from pipeline.planning.composition import SweepConfig
from pipeline.results.ranking import best_of_each
from pipeline.tuning.budget import tune_sweep


def tune(config: SweepConfig, seconds: float, most_trials: int | None) -> int:
    sweep, own = tune_sweep(config, Printer(), seconds, most_trials)
    if found := [best for best in best_of_each(sweep.results) if best.winner.stage == "final"]:
        say("\n".join(["\nWinners", *map(str, found)]), "bold")
        say(f"Export:  {command_line('export', sweep.folder.path)}")
    return exit_code(own)
