"""The start and end of every kernel, copy and fill on the GPU, whichever stream or thread it came from."""

import ctypes
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_KERNEL = 10
_KINDS = {1: "a copy", 2: "a fill", _KERNEL: "a kernel"}
# Every version of these three records begins with the kind, and has its times at byte 16. A kernel's name is at 104.
_TIMES, _NAME = struct.Struct("<I12xQQ"), 104
_BUFFER_BYTES = 2**20
_HOUR_MS = 3_600_000
_SIZE = ctypes.POINTER(ctypes.c_size_t)
_Request = ctypes.CFUNCTYPE(None, _SIZE, _SIZE, _SIZE)
_Complete = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)


class Activity(NamedTuple):
    start_ns: int
    end_ns: int
    name: str  # a kernel's is mangled


class Tracer:
    """Raises OSError where CUPTI is missing, or is not allowed to trace."""

    def __init__(self) -> None:
        try:
            from cuda.pathfinder import load_nvidia_dynamic_lib

            self._cupti = ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path)
        except Exception as error:  # the kinds differ between its releases
            raise OSError(f"CUPTI was not found: {error}") from None
        self._buffers: dict[int, Any] = {}
        self._free: list[int] = []
        self._seen: list[Activity] = []
        self._callbacks = (_Request(self._lend_buffer), _Complete(self._read_buffer))
        with self.tracing():
            # CUPTI's own thread must stay asleep: it would need Python's lock, which a launch may be holding.
            self._call("FlushPeriod", _HOUR_MS)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._cupti, f"cuptiActivity{name}")(*arguments):
            raise OSError(f"CUPTI answered {name} with the status {status}")

    def _lend_buffer(self, address: Any, size: Any, most_records: Any) -> None:
        if not self._free:
            buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
            self._buffers[ctypes.addressof(buffer)] = buffer
            self._free.append(ctypes.addressof(buffer))
        address[0], size[0], most_records[0] = self._free.pop(), _BUFFER_BYTES, 0

    def _read_buffer(self, context: int, stream: int, buffer: int, size: int, used: int) -> None:
        record = ctypes.c_void_p()
        place = (ctypes.c_void_p(buffer), ctypes.c_size_t(used), ctypes.byref(record))
        while not self._cupti.cuptiActivityGetNextRecord(*place) and record.value:
            kind, start, end = _TIMES.unpack(ctypes.string_at(record.value, _TIMES.size))
            if kind in _KINDS and end:
                name = ctypes.c_char_p.from_address(record.value + _NAME).value if kind == _KERNEL else None
                self._seen.append(Activity(start, end, name.decode(errors="replace") if name else _KINDS[kind]))
        self._free.append(buffer)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self._call("RegisterCallbacks", *self._callbacks)  # a library's profiler may have put its own there
        try:
            for kind in _KINDS:
                self._call("Enable", kind)
            yield
        finally:
            for kind in _KINDS:
                self._cupti.cuptiActivityDisable(kind)

    def take(self) -> list[Activity]:
        """What has ended since the last call, in the order that it began. The device must be idle."""
        self._call("FlushAll", 1)
        seen, self._seen = self._seen, []
        return sorted(seen)
