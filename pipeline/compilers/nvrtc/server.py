"""A process that compiles with NVRTC, one unit after another.

Loading the library costs as much as a small kernel, so the process stays. It is a process so that a compilation can
be limited and ended. It runs as a script and imports only the standard library, to start quickly.

Each line of its input is a request in JSON, and it answers each with a line that holds NVRTC's status.
"""

import ctypes
import json
import os
import resource
import select
import sys
import time

_IDLE_S, _CPU_S = 20, 600
_MOST_COMPILATIONS = 500  # NVRTC does not free all that it allocates


def _fetch(library: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    content = ctypes.create_string_buffer(size.value)
    getattr(library, f"nvrtcGet{what}")(program, content)
    return content.raw


def _write(name: str, content: bytes) -> None:
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content)


def _compile(library: ctypes.CDLL, options: list[str], source: str, output: str, log: str, printed: str) -> int:
    with open(source, "rb") as file:  # noqa: PTH123
        text = file.read()
    program = ctypes.c_void_p()
    library.nvrtcCreateProgram(ctypes.byref(program), text, source.encode(), 0, None, None)
    with open(printed, "wb") as file:  # noqa: PTH123
        os.dup2(file.fileno(), 2)
    words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    status = library.nvrtcCompileProgram(program, len(options), words)
    _write(log, _fetch(library, program, "ProgramLog").rstrip(b"\0"))
    if not status:
        _write(output, _fetch(library, program, "CUBIN"))
    library.nvrtcDestroyProgram(ctypes.byref(program))
    return int(status)


def serve(channel: int, builtins: str, nvrtc: str) -> None:
    os.nice(10)  # it gives way to the trials that are being timed
    ctypes.CDLL(builtins)  # NVRTC asks for it by name alone, which finds it only if it is loaded already
    library = ctypes.CDLL(nvrtc)
    requests = os.fdopen(channel, "rb")
    for _ in range(_MOST_COMPILATIONS):
        if not select.select([requests], [], [], _IDLE_S)[0] or not (line := requests.readline()):
            return
        request = json.loads(line)
        ceiling = resource.getrlimit(resource.RLIMIT_CPU)[1]
        if ceiling == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + _CPU_S, ceiling))
        try:
            os.chdir(request.pop("folder"))
            answer: int | str = _compile(library, **request)
        except OSError as error:
            answer = str(error)
        os.write(channel, json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    serve(int(sys.argv[1]), *sys.argv[2:])
