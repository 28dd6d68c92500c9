"""The process that copies a running sweep to MLflow."""

import multiprocessing
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing.connection import Connection

from sqlalchemy import Engine, event

from pipeline.system.processes import CORES
from pipeline.tracking.logger import SweepLogger
from pipeline.tracking.sqlite import wal_mode

# MLflow's client takes longer over a trial than a short trial does. Beyond three, writers only wait for SQLite.
_WRITERS = min(3, CORES // 4 + 1)
_inherited: list[SweepLogger] = []  # by the forked writers


def _add(trial: str) -> None:
    _inherited[-1].add(trial)


def serve(sweep: Connection) -> None:
    """Answers each trial with None, and the end with what went wrong, or with nothing."""
    store, folder = sweep.recv()
    incoming, engines = iter(sweep.recv, None), set[Engine]()
    event.listen(Engine, "engine_connect", lambda connection: engines.add(connection.engine))

    def report(sent: Future[None]) -> None:
        if not sent.exception():
            sweep.send(None)

    def send(trials: Iterable[str]) -> str:
        try:
            _inherited.append(copy := SweepLogger(store, folder))
            sending = []
            for engine in engines:
                engine.dispose()  # no connection to a database may be open across a fork
            writers = ProcessPoolExecutor(_WRITERS, multiprocessing.get_context("fork"))
            with wal_mode(store.database), writers:
                for trial in trials:
                    sending.append(writers.submit(_add, trial))
                    sending[-1].add_done_callback(report)
            for sent in sending:
                sent.result()
            copy.finish()
        except Exception as error:
            return str(store.describe(error))
        return ""

    if failure := send(incoming):  # the store may be back by the end of the sweep
        deque(incoming, maxlen=0)
        failure = send(folder.manifest().trials)
    sweep.send(failure)
