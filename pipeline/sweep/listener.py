"""How a running sweep reports to whoever started it. Nothing below the command line prints."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.record import Result
from pipeline.tracking.background import BackgroundLogger


class Listener:
    """It ignores everything. The terminal and the Python API each override what they show."""

    command = ""  # what was asked for, as the sweep's record gives it
    keeps_workers = False  # whether another sweep may follow in this process, and use them again

    def note(self, text: str) -> None:
        """Something that the user should know, such as how a file was read."""

    def progress(self, total: int, done: int, folder: SweepFolder) -> AbstractContextManager[Callable[[Result], None]]:
        """Gives a function that is called with each result as it comes."""
        return nullcontext(lambda result: None)

    def ended(self, sweep: Sweep, troubles: Sequence[str]) -> None:
        """No more trials will run. `troubles` says why, if some are missing."""

    def reported(self, report: Path) -> None: ...

    def tracked(self, sweep: Sweep, logger: BackgroundLogger, failure: str, uri: str | None) -> None:
        """MLflow has its copy, or else `failure` says why not. `uri` is the store as the user named it."""
