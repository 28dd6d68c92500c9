"""The CPU device: real kernels on emulated threads, and the home of host baselines."""

import _ctypes
import ctypes
import platform
import time
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from pipeline.compilers import emulation
from pipeline.data.chunks import as_bytes, same_bytes
from pipeline.devices.device import Loaded, Memory, Run, argument_bytes, missing_constant, pack
from pipeline.errors import Skip
from pipeline.schema.dtypes import Array
from pipeline.schema.plan import Launch, Target, TensorMap


@cache
def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return " ".join(models[0].partition(":")[2].split()) if models else platform.machine()


def _bytes_at(address: int, nbytes: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), np.uint8)


class CpuDevice:
    stream = 0
    hides_launch_cost = True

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

    def load(self, launch: Launch, addresses: Mapping[str, int]) -> Loaded:
        words = []
        for argument in launch.args:
            if isinstance(argument, TensorMap):
                raise Skip("uses TMA, which the CPU device does not emulate")
            words.append(argument_bytes(argument, addresses))
        library = ctypes.CDLL(str(emulation.build(launch.unit) / "kernel.so"))
        call = ((ctypes.c_uint * 6)(*launch.grid, *launch.block), ctypes.c_size_t(launch.shared), pack(words))

        def run() -> None:
            library.emulated_launch(*call)

        weakref.finalize(run, _ctypes.dlclose, library._handle)  # the next trial starts with fresh __device__ variables
        if missing := [name for name in launch.constants if not hasattr(library, name)]:
            raise missing_constant(missing[0])
        return Loaded(
            run, {}, {name: ctypes.addressof(ctypes.c_char.in_dll(library, name)) for name in launch.constants}
        )

    def synchronize(self) -> None:
        """Runs end before they return."""

    def time(self, runs: Sequence[Run], cold: bool) -> list[float]:
        """Host time. The host's caches are left as they are."""
        times = []
        for run in runs:
            start = time.perf_counter()
            run()
            times.append((time.perf_counter() - start) * 1e3)
        return times
