"""Has a process of its own copy the folder to MLflow, so that a slow or absent store never holds up a trial."""

import queue
import threading
from contextlib import suppress

from pipeline.results.folder import SweepFolder
from pipeline.review.store import Store
from pipeline.sweep.child import Child

_SILENCE_S = 12
_LOCAL_SILENCE_S = 120  # creating a database is slow on a busy machine, and cannot hang on a network


class Tracker:
    def __init__(self) -> None:
        self._child = Child("pipeline.review.tracking")  # MLflow loads while the sweep is being planned
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        for task in (self._send, self._receive):
            threading.Thread(target=task, daemon=True).start()

    def _send(self) -> None:
        with suppress(OSError):
            while True:
                self._child.pipe.send(self._outbox.get())

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._inbox.put(self._child.pipe.recv())
        self._inbox.put("the process that writes to it died")

    def begin(self, store: Store, folder: SweepFolder) -> None:
        self._patience = _LOCAL_SILENCE_S if store.database else _SILENCE_S
        self._outbox.put((store, SweepFolder(folder.path.resolve())))

    def add(self, trial: str) -> None:
        self._outbox.put(trial)

    def finish(self) -> str:
        """Waits for as long as the copy makes progress. Returns what went wrong, if anything."""
        self._outbox.put(None)
        try:
            while (answer := self._inbox.get(timeout=self._patience)) is None:
                pass
        except queue.Empty:
            return f"no answer for {self._patience} s"
        return answer

    def close(self) -> None:
        self._child.stop()
