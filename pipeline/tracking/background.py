"""Copies a running sweep to MLflow, so that a slow or absent store never holds up a trial."""

import time
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection

from pipeline.errors import UsageError
from pipeline.results.folder import SweepFolder
from pipeline.tracking.backend import UnusableExperiment
from pipeline.tracking.helper import Context, Helper, Notify
from pipeline.tracking.logger import SweepLogger
from pipeline.tracking.store import Store

_GATHER_S = 0.5  # trials that end within this time are sent together
_HURRY_S = 1.0


def _batches(pipe: Connection) -> Iterator[list[str]]:
    """The trials as they finish, until the sweep sends None."""
    while (first := pipe.recv()) is not None:
        batch, deadline = [first], time.monotonic() + _GATHER_S
        while pipe.poll(max(0, deadline - time.monotonic())):
            trial = pipe.recv()
            if trial is None:
                yield batch
                return
            batch.append(trial)
        yield batch


def _follow(context: Context, folder: SweepFolder) -> None:
    batches = _batches(context.pipe)
    try:
        logger = SweepLogger(context.open(writes=True), folder)
        for batch in batches:
            logger.add(batch)
    except Exception:  # the store may be back by the end of the sweep
        deque(batches, maxlen=0)
        logger = SweepLogger(context.open(writes=True), folder)
        logger.add(folder.manifest().trials)
    logger.finish()


class BackgroundLogger:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._needs_other_experiment = False
        self._helper = None if store.is_off else Helper(store, patient=False)  # it loads during the planning

    def begin(self, folder: SweepFolder) -> None:
        if self._helper:
            self._helper.start(_follow, SweepFolder(folder.path.resolve()))

    def add(self, trial: str) -> None:
        if self._helper:
            self._helper.send(trial)

    def finish(self, in_a_hurry: bool, notify: Notify | None = None) -> str:
        """Waits for as long as the copy makes progress, or briefly in a hurry. Returns what went wrong, if anything."""
        if not self._helper:
            return ""
        self._helper.send(None)
        try:
            self._helper.wait(notify, _HURRY_S if in_a_hurry else float("inf"))
        except UsageError as error:
            self._needs_other_experiment = isinstance(error, UnusableExperiment)
            return str(error)
        return ""

    def sync_command(self, folder: SweepFolder) -> str:
        """The command that makes up for what `finish` reported."""
        return self.store.sync_command(folder, self._needs_other_experiment)

    def close(self) -> None:
        if self._helper:
            self._helper.close()
