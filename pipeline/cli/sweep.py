"""What the commands that run trials share: how a sweep is shown as it runs, and its exit code."""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pipeline.cli import terminal
from pipeline.cli.terminal import say
from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.ranking import status_counts
from pipeline.results.record import Result
from pipeline.sweep.listener import Listener
from pipeline.system.credentials import without_password
from pipeline.tracking.background import BackgroundLogger


def command_line(*words: object) -> str:
    return shlex.join(["python", "-m", "pipeline", *(str(without_password(word)) for word in words)])


def exit_code(sweep: Sweep) -> int:
    ran = any(result.status == "ok" for result in sweep.results)
    return int(not ran or bool(sweep.not_run) or any(result.failed for result in sweep.results))


class Printer(Listener):
    def __init__(self) -> None:
        self.command = command_line(*sys.argv[1:])

    def note(self, text: str) -> None:
        say(text)

    def progress(self, total: int, done: int, folder: SweepFolder) -> AbstractContextManager[Callable[[Result], None]]:
        return terminal.progress(total, done, folder)

    def ended(self, sweep: Sweep, troubles: Sequence[str]) -> None:
        terminal.print_results(sweep.results)
        say(f"\n{status_counts(sweep)}")
        for trouble in troubles:
            say(trouble, "red")
        if sweep.not_run:
            say(f"To continue, run the same command with {shlex.quote(f'out={sweep.folder.path}')}")
        say(f"Results: {sweep.folder.path}")

    def reported(self, report: Path) -> None:
        say(f"Report:  {report}")

    def tracked(self, sweep: Sweep, logger: BackgroundLogger, failure: str, uri: str | None) -> None:
        store = logger.store
        if failure:
            say(f"MLflow at {store} is not up to date: {failure}", "yellow")
            say(f"Nothing is lost. Send the rest with: {logger.sync_command(sweep.folder)}", "yellow")
        elif not store.is_off:
            say(f"MLflow:  {store.address or store.command('ui', str(sweep.folder.path))}")
