"""Turns Ctrl-C and SIGTERM into a quiet exit that runs every `finally`, wherever they strike."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    received = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    def repeat_if_lost(unraisable: Any) -> None:
        """Python drops what a finaliser raises."""
        if received and unraisable.exc_type is SystemExit:
            threading.Timer(0.05, os.kill, [os.getpid(), received[-1]]).start()
        else:
            sys.__unraisablehook__(unraisable)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    sys.unraisablehook = repeat_if_lost
    try:
        yield
    finally:
        if received:
            _exit_soon(128 + received[0])
            sys.exit(128 + received[0])  # an import may have turned the exit into an error of its own


def _exit_soon(status: int) -> None:
    """All is saved by now. Python would still wait for every thread, such as one that waits for another's compiler."""
    with suppress(OSError):
        sys.stdout.flush()
    timer = threading.Timer(0.5, os._exit, [status])
    timer.daemon = True
    timer.start()
