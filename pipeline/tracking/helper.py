"""Does all work on a store in a process of its own.

MLflow changes the environment, logging and warnings of a process that uses it, and no timeout of its own ends a request
to a server that keeps trickling. So the caller hands a task to this helper, hears of each step that it begins, and
stops waiting when one takes too long. The store's URI travels through the pipe, where `ps` cannot see it.
"""

import gc
import logging
import os
import queue
import re
import shlex
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from pipeline.errors import UsageError
from pipeline.system.processes import Child
from pipeline.tracking.backend import Backend, StoreError
from pipeline.tracking.database import create, empty_database, is_empty
from pipeline.tracking.sqlite import open_database
from pipeline.tracking.store import Store, mlflow_environment

Answer = TypeVar("Answer")
Notify = Callable[[str], None]

_REQUEST_S = 10.0
_PATIENT_REQUEST_S = 150.0  # MLflow's retries outlast a server that limits their rate for a minute or two
_LOCAL_S = 120.0  # loading MLflow or writing to a disk is slow on a busy machine, but waits for no network
_SLOWEST_BYTES_PER_S = 100e3
_NOTICE_S = 5.0
_RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"


class NoAnswer(StoreError):
    """The helper did not finish its task, and is of no further use."""


@dataclass(frozen=True)
class _Step:
    """The helper begins a step, which may take this long."""

    seconds: float


class Context:
    """What a task has in the helper process."""

    def __init__(self, store: Store, pipe: Connection, patient: bool) -> None:
        self.store, self.pipe = store, pipe
        self._patient, self._steps = patient, 0
        self._user_set_retries = _RETRIES in os.environ

    def prepare(self) -> None:
        """Does the slow part of `open`, and leaves the store untouched."""
        self.pipe.send(_Step(_LOCAL_S))
        gc.disable()  # importing MLflow makes a million objects, and no garbage
        try:
            database = self.store.database
            if not database or is_empty(database):
                import pipeline.tracking.client  # noqa: F401
            if database and is_empty(database):
                empty_database()
        finally:
            gc.freeze()
            gc.enable()

    def open(self, writes: bool) -> Backend:
        database, self._steps = self.store.database, 0
        if database and not writes and is_empty(database):
            raise StoreError("it holds nothing yet. Run a sweep, or send one with `sync`.")
        self.prepare()
        if database:
            if is_empty(database):
                create(database)
            return open_database(database, writes, self._begin_step)
        from pipeline.tracking.client import ClientBackend

        return ClientBackend(self.store.uri, self._begin_step)

    def _begin_step(self, size: int) -> None:
        is_patient = self._patient and self._steps > 0  # a step has ended, so the store is there
        self._steps += 1
        if not self._user_set_retries:
            os.environ[_RETRIES] = "7" if is_patient else "1"  # MLflow's own seven go on for four minutes
        seconds = _LOCAL_S if self.store.database else _PATIENT_REQUEST_S if is_patient else _REQUEST_S
        seconds = max(seconds, float(os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT") or 0))
        self.pipe.send(_Step(seconds + size / _SLOWEST_BYTES_PER_S))

    def explain(self, error: Exception) -> UsageError:
        """Any error as one that the caller can unpickle and show."""
        text, database = self.store.describe(error), self.store.database
        if database and (type(error) is sqlite3.DatabaseError or re.search("no such table|image is malformed", text)):
            move = shlex.join(["mv", str(database), f"{database}.damaged"])
            return StoreError(
                f"the database is damaged ({text}). Set it aside with `{move}`; "
                "`sync` then fills a new one from the sweeps' folders."
            )
        if isinstance(error, UsageError):
            return type(error)(str(error) if database else f"{text}.")
        if isinstance(error, ModuleNotFoundError):
            return StoreError(f"{text}. Install the package that MLflow needs for this kind of store.")
        if not database and (cause := re.search(r"\[Errno -?\d+\] ([\w ]+)", str(error))):  # deep in the client's text
            return StoreError(f"{self.store.describe(cause[1])}. Check tracking.uri, and that the server is up.")
        return StoreError(f"{text}.")


def serve(pipe: Connection) -> None:
    """The helper process. It answers each task with its result or its error."""
    logging.disable(logging.CRITICAL)  # MLflow logs URIs whole
    warnings.simplefilter("ignore")
    store, patient = pipe.recv()
    context = Context(store, pipe, patient)
    with suppress(Exception):  # the task will meet the error again, and report it
        context.prepare()
    while True:
        task, arguments = pipe.recv()
        try:
            answer = task(context, *arguments)
        except Exception as error:
            answer = context.explain(error)
        pipe.send(answer)


class Helper:
    """The caller's end. Only `wait` blocks."""

    def __init__(self, store: Store, patient: bool = True) -> None:
        """A `patient` helper gives a store that has answered once the time to answer again slowly."""
        self._store, self._step = store, _Step(_LOCAL_S)
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._child = Child(__name__, **mlflow_environment())
        self._threads = [threading.Thread(target=task, daemon=True) for task in (self._send, self._receive)]
        for thread in self._threads:
            thread.start()
        self.send((store, patient))

    def _send(self) -> None:
        with suppress(OSError):
            for message in iter(self._outbox.get, self):
                self._child.pipe.send(message)

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._inbox.put(self._child.pipe.recv())
        self._inbox.put(NoAnswer("the process that works on it died."))

    def send(self, message: object) -> None:
        self._outbox.put(message)

    def start(self, task: Callable[..., object], *arguments: object) -> None:
        """Has the helper call `task(context, *arguments)`."""
        self.send((task, arguments))

    def wait(self, notify: Notify | None = None, at_most: float = float("inf")) -> Any:
        """The task's result. Raises its error, or `NoAnswer` if a step overruns or `at_most` seconds pass."""
        started = heard = time.monotonic()
        while True:
            with suppress(queue.Empty):
                message = self._inbox.get(timeout=0.1)
                if isinstance(message, Exception):
                    raise message
                if not isinstance(message, _Step):
                    return message
                self._step, heard = message, time.monotonic()
            now = time.monotonic()
            if now - started > at_most:
                raise NoAnswer("the sweep was interrupted.")
            if now - heard > self._step.seconds:
                raise NoAnswer(
                    f"no whole answer came in {self._step.seconds:.0f} s. Check tracking.uri; "
                    "for a slow server, set MLFLOW_HTTP_REQUEST_TIMEOUT to more seconds."
                )
            if notify and now - started > _NOTICE_S:
                notify(f"Waiting for MLflow at {self._store}. Ctrl-C stops it, and loses nothing.")
                notify = None

    def close(self) -> None:
        self._child.stop()
        self._outbox.put(self)  # ends the thread that sends
        for thread in self._threads:
            thread.join(1)


def ask(store: Store, task: Callable[..., Answer], *arguments: object, notify: Notify | None = None) -> Answer:
    """Runs one task in a helper of its own."""
    with closing(Helper(store)) as helper:
        helper.start(task, *arguments)
        try:
            answer: Answer = helper.wait(notify)
        except StoreError as error:
            raise type(error)(f"MLflow at {store}: {error}") from None
    return answer


def probe(context: Context) -> None:
    """A task that only finds out whether the store answers."""
    context.open(writes=False).experiments()
