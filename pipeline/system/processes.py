"""Helper processes. Each ends, with all that it started, when its parent does."""

import fcntl
import gc
import importlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any

CORES = len(os.sched_getaffinity(0))
# A compiler gives way to the trials that are being timed, and one that would never finish is ended.
_COMPILER_LIMITS = 'ulimit -t 600 2>/dev/null; exec nice "$@"'
_thread = threading.local()


def shared_threads(count: int) -> ThreadPoolExecutor:
    """A pool for the whole process. A forked child inherits none of its threads, so there it starts afresh."""
    pool = ThreadPoolExecutor(count)
    os.register_at_fork(after_in_child=partial(ThreadPoolExecutor.__init__, pool, count))
    return pool


class Tethered:
    """Runs a command in a session of its own, where Ctrl-C reaches only the parent."""

    def __init__(self, command: Sequence[str], shared: Sequence[int] = (), **options: Any) -> None:
        # However the parent ends, its end of this pipe closes, and the system then kills the child's whole group.
        theirs, ours = os.pipe()
        self._tether = os.fdopen(ours, "wb")
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[theirs, *shared], start_new_session=True, **options
        )
        fcntl.fcntl(theirs, fcntl.F_SETOWN, -self.process.pid)
        fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
        os.close(theirs)

    def stop(self, patience: float = 0) -> int | None:
        """The exit status. A process that is stuck in a dead driver has none."""
        if not self._tether.closed:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(patience)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self._tether.close()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        return self.process.returncode


class ProcessGroup:
    """The compilers that one owner's threads are waiting for, so that the owner can end them."""

    def __init__(self) -> None:
        self.running: set[Tethered] = set()
        self.is_stopped = False

    @contextmanager
    def collecting(self) -> Iterator[None]:
        _thread.group = self
        try:
            yield
        finally:
            del _thread.group

    def stop(self) -> None:
        self.is_stopped = True
        for process in list(self.running):
            process.stop()


@contextmanager
def awaited(compiler: Tethered) -> Iterator[None]:
    """Lets the owner of this thread end the compiler while the thread waits for it."""
    group: ProcessGroup = getattr(_thread, "group", None) or ProcessGroup()
    group.running.add(compiler)
    try:
        if group.is_stopped:
            compiler.stop()
        yield
    finally:
        group.running.discard(compiler)


def run_limited(command: Sequence[str], **options: Any) -> int:
    """Runs a compiler to its end, and returns its exit status."""
    compiler = Tethered(["/bin/sh", "-c", _COMPILER_LIMITS, "sh", *command], **options)
    try:
        with awaited(compiler):
            return compiler.process.wait()
    finally:
        compiler.stop()


def python_environment() -> dict[str, str]:
    """For a Python that can import all that this one can, such as the modules beside a user's script."""
    folders = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *(folder or os.getcwd() for folder in sys.path)]  # noqa: PTH109
    return os.environ | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, folders)))}


class Child(Tethered):
    def __init__(self, module: str, stdout: int | None = None, /, **environment: str) -> None:
        """Runs `module.serve(pipe)` in a new Python. Nothing is forked, and the caller's script is not run again."""
        self.pipe, theirs = Pipe()
        command = [sys.executable, "-P", "-m", __name__, module, str(theirs.fileno())]
        super().__init__(command, [theirs.fileno()], stdout=stdout, env=python_environment() | environment)
        theirs.close()


if __name__ == "__main__":
    # Schedulers send it to every process of a job, and a worker's death would be blamed on its kernel.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.set_threshold(20_000)  # as in pipeline/__main__.py
    os.set_inheritable(int(sys.argv[2]), False)
    with suppress(EOFError, ConnectionError):
        importlib.import_module(sys.argv[1]).serve(Connection(int(sys.argv[2])))
