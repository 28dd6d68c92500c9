"""Logs of programs that may print without end."""

import os
import time
from multiprocessing.connection import Connection, wait
from pathlib import Path

KEPT_BYTES = 2**19  # of a log's start, and as many of its end
LEFT_OUT = "bytes of output are left out here"


class BoundedLog:
    """Copies the start and the end of a pipe's output to a file. If there is no output, there is no file."""

    def __init__(self, path: Path, output: Connection) -> None:
        self._path, self._sources = path, [output]
        self._size, self._end = 0, bytearray()

    def copy_until(self, deadline: float, *others: Connection) -> bool:
        """Returns True as soon as one of the others has something to read, or False at the deadline."""
        while (left := deadline - time.monotonic()) > 0:
            ready = wait([*self._sources, *others], left)
            self._copy()
            if any(other in ready for other in others):
                return True
        return False

    def close(self) -> None:
        self._copy()
        lost = self._size - 2 * KEPT_BYTES
        if lost > 0:
            self._append(f"\n[{lost:,} {LEFT_OUT}]\n".encode())
        self._append(self._end)

    def _copy(self) -> None:
        if not (self._sources and self._sources[0].poll()):
            return
        data = os.read(self._sources[0].fileno(), 2**20)  # more than a pipe holds
        if not data:
            self._sources.clear()
        room = max(0, KEPT_BYTES - self._size)
        self._append(data[:room])  # at once, so that a long trial can be watched
        self._end += data[room:]
        del self._end[:-KEPT_BYTES]
        self._size += len(data)

    def _append(self, data: bytes | bytearray) -> None:
        if data:
            with self._path.open("ab") as file:
                file.write(data)
