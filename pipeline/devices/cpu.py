"""The CPU device: real kernels on emulated threads, and the home of host baselines."""

import ctypes
import platform
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil

from pipeline.compilers.compiler import Binary
from pipeline.data.chunks import as_bytes, same_bytes
from pipeline.devices.arguments import ByAddress, argument_bytes, no_tensor_maps
from pipeline.devices.device import Addresses, Fault, Loaded, Memory, Run, Work, as_work, missing_constant
from pipeline.devices.launchers import Library, load_launcher
from pipeline.errors import Skip, Wrong
from pipeline.schema.dtypes import Array, Scalar
from pipeline.schema.plan import Launch, Launcher, Target

_Result = TypeVar("_Result")


@cache
def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return " ".join(models[0].partition(":")[2].split()) if models else platform.machine()


def _bytes_at(address: int, nbytes: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), np.uint8)


class _Verdict(ctypes.Structure):
    """As in verdict.h. `status` indexes `_FAILURES`."""

    _fields_ = (("status", ctypes.c_int), ("reason", ctypes.c_char * 508))


_FAILURES = (None, Skip, Wrong, Fault)


def _judged(library: Library, call: Callable[[], _Result]) -> _Result:
    """Calls into the library, and raises what the emulator found. That is the cause of any other failure."""
    try:
        return call()
    finally:
        verdict = _Verdict()
        library.symbols.pipeline_verdict(ctypes.byref(verdict))
        if failure := _FAILURES[verdict.status]:
            raise failure(verdict.reason.decode(errors="replace"))


def _kernel(step: Launch, library: Library) -> Loaded:
    if step.cooperative:
        raise Skip("is a cooperative launch, and the CPU device runs one block at a time")
    emulate = library.function("pipeline_emulate")

    def bind(addresses: Addresses, stream: int) -> Run:
        arguments = ByAddress(argument_bytes(step.args, addresses, stream, no_tensor_maps))
        launch = struct.pack("6INP", *step.grid, *step.block, step.shared, arguments.address)  # as in launch.h
        return lambda _keeps=arguments: emulate(launch)  # type: ignore[misc, arg-type]

    constants = {}
    for name in step.constants:
        if not hasattr(library.symbols, name):
            raise missing_constant(name)
        constants[name] = ctypes.addressof(ctypes.c_char.in_dll(library.symbols, name))
    return Loaded(bind, {}, constants)


class CpuDevice:
    stream = 0
    tick_ms = 0.0

    def __init__(self) -> None:
        self.target = Target(cpu_name())

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def allocate(self, nbytes: int) -> Memory:
        block = np.empty(nbytes + 256, np.uint8)
        return Memory(block.ctypes.data + -block.ctypes.data % 256, block)

    def write(self, address: int, values: np.ndarray) -> None:
        _bytes_at(address, values.nbytes)[:] = as_bytes(values)

    def read(self, address: int, into: np.ndarray) -> None:
        as_bytes(into)[:] = _bytes_at(address, into.nbytes)

    write_input = write

    def holds(self, address: int, values: np.ndarray) -> bool:
        return same_bytes(_bytes_at(address, values.nbytes), values)

    def fill(self, address: int, nbytes: int, pattern: int) -> None:
        _bytes_at(address, nbytes // 2 * 2).view(np.uint16)[:] = pattern

    def view(self, address: int, array: Array) -> np.ndarray:
        return _bytes_at(address, array.nbytes).view(array.dtype.numpy).reshape(array.shape)

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def set(self, address: int, count: int, value: Scalar, stream: int) -> None:
        _bytes_at(address, count * value.dtype.size).view(value.dtype.numpy)[:] = value.value

    def load(self, step: Launch | Launcher, binary: Binary) -> Loaded:
        library = Library(binary)
        loaded = load_launcher(step, library, no_tensor_maps) if isinstance(step, Launcher) else _kernel(step, library)

        def bind(addresses: Addresses, stream: int) -> Run:
            run = _judged(library, lambda: loaded.bind(addresses, stream))  # a launcher's `setup` runs here
            return lambda: _judged(library, run)

        return replace(loaded, bind=bind)

    def synchronize(self) -> None:
        """Runs end before they return."""

    def watch(self, work: Work) -> None:
        """The host's clock sees all that a run does before it returns."""

    def time(self, runs: Sequence[Work | Run], cold: bool) -> list[float]:
        """Host time. The host's caches are left as they are."""
        times = []
        for work in as_work(runs):
            with work.scope():
                work.prepare()
                start = time.perf_counter()
                work.run()
                times.append((time.perf_counter() - start) * 1e3)
        return times
