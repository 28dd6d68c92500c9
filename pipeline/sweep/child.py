"""A helper process with a pipe to it. It ends, with all that it started, when its parent does."""

import importlib
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe


class Child:
    def __init__(self, module: str) -> None:
        """Runs `module.serve(pipe)` in a session of its own, where Ctrl-C reaches only the parent."""
        self.pipe, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, module, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()

    def stop(self, patience: float = 0) -> int:
        """Returns the exit status."""
        if self._process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
        return self._process.returncode


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the other end closes, however the parent ended
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_die_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(EOFError, ConnectionError):
        importlib.import_module(sys.argv[1]).serve(Connection(int(sys.argv[2])))
