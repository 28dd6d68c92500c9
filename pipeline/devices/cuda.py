"""The GPU as a worker has it, through PyCUDA. What PyCUDA lacks comes from cuda-bindings, in the same context."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np
from pycuda import driver
from pycuda.compiler import SourceModule

from pipeline.compilers.compiler import Binary
from pipeline.compilers.cubin import Cubin
from pipeline.data.chunks import as_bytes, copy_bytes, pieces, same_bytes
from pipeline.devices.arguments import argument_bytes, pack
from pipeline.devices.bindings import encode_tensor_map
from pipeline.devices.compatibility import built_helpers, refused_by_driver
from pipeline.devices.cuda_loader import CudaLoader
from pipeline.devices.device import Addresses, Fault, Loaded, Memory, Run, Work, as_work
from pipeline.devices.input_cache import InputCache
from pipeline.devices.stopwatch import Stopwatch
from pipeline.errors import Skip
from pipeline.schema.plan import Launch, Launcher

_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14  # a function attribute that PyCUDA does not name


class BuiltSourceModule(SourceModule):
    """A `SourceModule` whose nvcc has run already, ahead of the trial and on another core."""

    def __init__(self, binary: Binary) -> None:
        self.module = driver.module_from_buffer(binary.path.read_bytes())
        self._bind_module()


@contextmanager
def _kernel_faults() -> Iterator[None]:
    try:
        yield
    except driver.Error as error:
        raise Fault(str(error).rpartition("failed: ")[2]) from None


class CudaDevice(CudaLoader):
    def __init__(self) -> None:
        os.environ.pop("CUDA_LAUNCH_BLOCKING", None)  # with it, no batch of runs could be queued ahead of time
        driver.init()
        self._context = driver.Device(0).retain_primary_context()
        self._context.push()
        atexit.register(self._context.pop)  # or PyCUDA aborts the process as it ends
        super().__init__()
        self._stream = driver.Stream()
        self.stream: int = self._stream.handle
        self.tick_ms = 0.0
        # The driver stages ordinary memory on one core, which is several times slower than doing it on all.
        self._pinned = driver.pagelocked_empty(2**26, np.uint8)
        self._helpers = self._prove_toolchain()

    def _prove_toolchain(self) -> SourceModule:
        """Builds, loads and launches a kernel of our own, before any user's kernel could be blamed."""
        binary = built_helpers(self.target)
        try:
            helpers = BuiltSourceModule(binary)
            helpers.get_function("pipeline_nothing")(block=(1, 1, 1), grid=(1, 1, 1))
            self._context.synchronize()
        except driver.Error as error:
            raise refused_by_driver(self.target, str(error).strip(" -"), driver.get_driver_version()) from None
        return helpers

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self._helpers, self._stream, self.target.l2_bytes, self.target.sms)

    @cached_property
    def _input_cache(self) -> InputCache:
        return InputCache(self._helpers, self._stream)

    def free_bytes(self) -> int:
        return int(driver.mem_get_info()[0]) - 4 * self.target.l2_bytes  # the stopwatch needs the rest

    def allocate(self, nbytes: int) -> Memory:
        try:
            allocation = driver.mem_alloc(nbytes)
        except driver.MemoryError:
            raise Skip(f"needs {nbytes:,} more bytes of GPU memory, and {self.free_bytes():,} are free") from None
        return Memory(int(allocation), allocation)

    def write(self, address: int, values: np.ndarray) -> None:
        source = as_bytes(values)
        for piece in pieces(source.size, self._pinned.size):
            staged = self._pinned[: piece.stop - piece.start]
            copy_bytes(staged, source[piece])
            driver.memcpy_htod(address + piece.start, staged)

    def read(self, address: int, into: np.ndarray) -> None:
        target = as_bytes(into)
        for piece in pieces(target.size, self._pinned.size):
            staged = self._pinned[: piece.stop - piece.start]
            driver.memcpy_dtoh(staged, address + piece.start)
            copy_bytes(target[piece], staged)

    def write_input(self, address: int, values: np.ndarray) -> None:
        if values in self._input_cache:
            self._input_cache.restore(address, values)
        else:
            self.write(address, values)
            self._input_cache.remember(address, values)

    def holds(self, address: int, values: np.ndarray) -> bool:
        if values in self._input_cache:
            return self._input_cache.equal(address, values)
        wanted = as_bytes(values)
        for piece in pieces(wanted.size, self._pinned.size):
            staged = self._pinned[: piece.stop - piece.start]
            driver.memcpy_dtoh(staged, address + piece.start)
            if not same_bytes(staged, wanted[piece]):
                return False
        return True

    def fill(self, address: int, nbytes: int, pattern: int) -> None:
        driver.memset_d16(address, pattern, nbytes // 2)

    def load(self, step: Launch | Launcher, binary: Binary) -> Loaded:
        """A plain launch goes through PyCUDA, which has no launch attributes and cannot ask about occupancy."""
        loaded = super().load(step, binary)
        if isinstance(step, Launcher) or step.cluster or step.cooperative or step.dependent:
            return loaded
        cubin, module = Cubin(binary), BuiltSourceModule(binary)
        function, offsets = module.get_function(cubin.entry), cubin.offsets
        function.set_attribute(driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, step.shared)
        if self.target.capability >= 90:
            function.set_attribute(driver.function_attribute(_NON_PORTABLE_CLUSTER_SIZE_ALLOWED), 1)

        def bind(addresses: Addresses, stream: int) -> Run:
            block = pack(argument_bytes(step.args, addresses, stream, encode_tensor_map), offsets)
            pycudas = {self.stream: self._stream, 0: None}[stream]
            return partial(function._launch_kernel, step.grid, step.block, block, step.shared, pycudas)

        return Loaded(bind, loaded.resources, {name: int(module.get_global(name)[0]) for name in step.constants})

    def synchronize(self) -> None:
        with _kernel_faults():
            self._context.synchronize()

    def watch(self, work: Work) -> None:
        with _kernel_faults():
            self._stopwatch.watch(work)

    def time(self, runs: Sequence[Work | Run], cold: bool) -> list[float]:
        with _kernel_faults():
            times = self._stopwatch.time(as_work(runs), cold)
        self.tick_ms = self._stopwatch.tick_ms
        return times
