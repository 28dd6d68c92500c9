"""Keeps NVRTC's processes, and gives each compilation to one that is idle."""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.errors import CompileError
from pipeline.system.processes import Tethered, awaited

# glibc would return memory to the system after each compilation, and fault it in again for the next.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_idle: list["_Server"] = []
os.register_at_fork(after_in_child=_idle.clear)


class _Server(Tethered):
    def __init__(self, libraries: tuple[Path, Path]) -> None:
        self.libraries = libraries
        self._channel, theirs = socket.socketpair()
        script = Path(__file__).with_name("server.py")
        command = [sys.executable, "-I", "-S", *map(str, (script, theirs.fileno(), *libraries))]
        with theirs:
            super().__init__(command, [theirs.fileno()], env=os.environ | _KEEP_FREED_MEMORY)

    def ask(self, request: dict[str, Any]) -> int | str | None:
        """NVRTC's status, the text of a system error, or None if the process has ended."""
        with awaited(self), suppress(ConnectionError), self._channel.makefile("rb") as answers:
            self._channel.sendall(json.dumps(request).encode() + b"\n")
            if line := answers.readline():
                return json.loads(line)
        return None

    def end(self) -> int | None:
        self._channel.close()
        return self.stop(patience=1)


def _take(libraries: tuple[Path, Path]) -> _Server:
    with suppress(IndexError):
        while (server := _idle.pop()).libraries != libraries:
            server.end()
        return server
    return _Server(libraries)


def compile_in_server(libraries: tuple[Path, Path], **request: Any) -> int:
    """Returns NVRTC's status. The request is for `server.serve`."""
    while True:
        server, answer = _take(libraries), None
        try:
            answer = server.ask(request)
        finally:
            status = server.end() if answer is None else 0
        if answer is not None:
            _idle.append(server)
            if isinstance(answer, str):
                raise OSError(answer)
            return answer
        if status != 0:  # with 0 it had tired of waiting, and another takes its place
            cause = f"due to signal {-status}" if status and status < 0 else f"with status {status}"
            raise CompileError(f"NVRTC's process ended {cause}")
