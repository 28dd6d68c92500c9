"""Sweeps take turns on a card, a trial at a time."""

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

NOTICEABLE_S = 2  # a shorter wait is not worth a message


class CardLock:
    """The lock is a folder, since any user can open one to lock it."""

    def __init__(self, pci_bus_id: str | None, card: str | None) -> None:
        name = f"cuda-kernel-pipeline-{pci_bus_id or f'cpu{card or 0}'}"
        self._path = Path("/tmp" if pci_bus_id else tempfile.gettempdir(), name)
        self._waiting_since: float | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._path.exists():
            self._path.mkdir(exist_ok=True)
            self._path.chmod(0o755)
        descriptor = os.open(self._path, os.O_RDONLY)
        try:
            self._waiting_since = time.monotonic()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self._waiting_since = None
            yield
        finally:
            os.close(descriptor)

    def waits_for(self) -> str:
        """Tells another thread who has the card, if this one has been waiting for a noticeable time."""
        since = self._waiting_since
        if since is None or time.monotonic() - since < NOTICEABLE_S:
            return ""
        with suppress(OSError, psutil.Error):
            holder = rf"(?m)^\d+: FLOCK +\w+ +WRITE +([1-9]\d*) \w+:\w+:{self._path.stat().st_ino} "
            for number in re.findall(holder, Path("/proc/locks").read_text()):
                process = psutil.Process(int(number))  # its command line is left out, for it may hold a password
                return f"process {process.pid} ({process.name()}) of user {process.username()}"
        return "a process that cannot be seen from here"
