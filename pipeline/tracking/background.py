"""Has a process of its own copy the folder to MLflow, so that a slow or absent store never holds up a trial."""

import queue
import threading
import time
from contextlib import suppress

from pipeline.results.folder import SweepFolder
from pipeline.system.processes import Child
from pipeline.tracking.store import Store

_SILENCE_S = 12
_LOCAL_SILENCE_S = 120  # creating a database is slow on a busy machine, and cannot hang on a network


class BackgroundLogger:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._child = None if store.is_off else Child("pipeline.tracking.writer")  # it loads during the planning
        for task in (self._send, self._receive) if self._child else ():
            threading.Thread(target=task, args=[self._child], daemon=True).start()

    def _send(self, child: Child) -> None:
        with suppress(OSError):
            while True:
                child.pipe.send(self._outbox.get())

    def _receive(self, child: Child) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._inbox.put(child.pipe.recv())
        self._inbox.put("the process that writes to it died")

    def begin(self, folder: SweepFolder) -> None:
        self._outbox.put((self.store, SweepFolder(folder.path.resolve())))

    def add(self, trial: str) -> None:
        self._outbox.put(trial)

    def finish(self, in_a_hurry: bool) -> str:
        """Waits for as long as the copy makes progress. Returns what went wrong, if anything."""
        if not self._child:
            return ""
        self._outbox.put(None)
        started = time.monotonic()
        patience = _LOCAL_SILENCE_S if self.store.database and not in_a_hurry else _SILENCE_S
        try:
            while (answer := self._inbox.get(timeout=patience)) is None:
                if in_a_hurry and time.monotonic() - started > patience:
                    return "the sweep was interrupted"
        except queue.Empty:
            return f"no answer for {patience} s"
        return answer

    def close(self) -> None:
        if self._child:
            self._child.stop()
