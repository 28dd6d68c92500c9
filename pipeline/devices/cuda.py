"""The GPU, through PyCUDA. What PyCUDA lacks comes from cuda-bindings, which shares its primary context."""

import atexit
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cuda.bindings import driver as bindings
from pycuda import driver
from pycuda.compiler import SourceModule

from pipeline.compilers import nvcc
from pipeline.data.chunks import as_bytes, copy_bytes, pieces, same_bytes
from pipeline.devices.bindings import checked, encode_tensor_map
from pipeline.devices.device import Fault, Loaded, Memory, Run, argument_bytes, helpers_unit, missing_constant, pack
from pipeline.devices.input_cache import InputCache
from pipeline.devices.stopwatch import Stopwatch
from pipeline.errors import Skip
from pipeline.schema.dtypes import Array
from pipeline.schema.plan import Launch, Target, TensorMap, TranslationUnit


@dataclass(frozen=True)
class DeviceArray:
    """CuPy, PyTorch, Numba and PyCUDA all take this without a copy."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # The interface has no names for bf16 and fp8, which travel as integers of their width.
        typestr = self.dtype.str if self.dtype.isbuiltin == 1 else f"<i{self.dtype.itemsize}"
        return {"version": 3, "data": (self.address, False), "shape": self.shape, "typestr": typestr}


@contextmanager
def _kernel_faults() -> Iterator[None]:
    try:
        yield
    except driver.Error as error:
        raise Fault(str(error).rpartition("failed: ")[2]) from None


def _address_of(module: Any, constant: str) -> int:
    try:
        return int(module.get_global(constant)[0])
    except driver.LogicError:
        raise missing_constant(constant) from None


class CudaDevice:
    def __init__(self) -> None:
        driver.init()
        self._gpu = gpu = driver.Device(0)
        self._context = gpu.retain_primary_context()
        self._context.push()
        atexit.register(self._context.pop)  # or PyCUDA aborts the process as it ends
        self._stream = driver.Stream()
        self.stream: int = self._stream.handle
        major, minor = gpu.compute_capability()
        self.target = Target(
            name=gpu.name(),
            capability=10 * major + minor,
            sms=gpu.multiprocessor_count,
            max_shared=gpu.max_shared_memory_per_block_optin,
            clock_mhz=self._attribute("CLOCK_RATE") / 1e3,
            peak_gbps=2 * self._attribute("MEMORY_CLOCK_RATE") * self._attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8e6,
            pci_bus_id=gpu.pci_bus_id(),
        )
        self.hides_launch_cost = True
        # The driver stages ordinary memory on one core, which is several times slower than doing it on all.
        self._pinned = driver.pagelocked_empty(2**26, np.uint8)
        probe = self.allocate(2)
        self.fill(probe.address, 2, 0)  # a sick card may give a context, and then run nothing
        self.synchronize()

    def _attribute(self, name: str) -> int:
        return int(self._gpu.get_attribute(getattr(driver.device_attribute, name)))

    @cached_property
    def _helpers(self) -> Any:
        return self._module(helpers_unit(self.target))[0]

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self._helpers, self._stream, self._gpu.l2_cache_size, self.target.sms)

    @cached_property
    def _input_cache(self) -> InputCache:
        return InputCache(self._helpers, self._stream)

    def free_bytes(self) -> int:
        return int(driver.mem_get_info()[0]) - 4 * self._attribute("L2_CACHE_SIZE")  # the stopwatch needs the rest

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
            driver.memcpy_dtoh(staged := self._pinned[: piece.stop - piece.start], address + piece.start)
            if not same_bytes(staged, wanted[piece]):
                return False
        return True

    def fill(self, address: int, nbytes: int, pattern: int) -> None:
        driver.memset_d16(address, pattern, nbytes // 2)

    def view(self, address: int, array: Array) -> DeviceArray:
        return DeviceArray(address, array.shape, array.dtype.numpy)

    def _module(self, unit: TranslationUnit) -> tuple[Any, nvcc.Cubin]:
        folder = nvcc.build(unit)
        return SourceModule(**nvcc.source_module_arguments(unit, folder)), nvcc.read_cubin(folder)

    def load(self, launch: Launch, addresses: Mapping[str, int]) -> Loaded:
        module, cubin = self._module(launch.unit)
        entry, threads = cubin.entry, math.prod(launch.block)
        resources = cubin.resources(entry)
        function = module.get_function(entry)
        resources["shared_bytes"] = shared = function.shared_size_bytes + launch.shared
        if shared > self.target.max_shared:
            raise Skip(f"needs {shared} bytes of shared memory, and the limit is {self.target.max_shared}")
        if threads > function.max_threads_per_block:
            raise Skip(
                f"a block of {threads} threads exceeds the {function.max_threads_per_block} "
                f"that its launch bounds and {function.num_regs} registers allow"
            )
        function.set_attribute(driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared)
        if self.target.capability >= 90:
            larger_clusters = bindings.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            function.set_attribute(driver.function_attribute(larger_clusters.value), 1)
        blocks, offsets = self._inspect(cubin.image, entry, launch)
        resources["occupancy"] = blocks * -(-threads // 32) * 32 / self._attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        words = [
            encode_tensor_map(arg, addresses[arg.array.name])
            if isinstance(arg, TensorMap)
            else argument_bytes(arg, addresses)
            for arg in launch.args
        ]
        call = (launch.grid, launch.block, pack(words, offsets), launch.shared, self._stream)
        constants = {name: _address_of(module, name) for name in launch.constants}
        return Loaded(lambda: function._launch_kernel(*call), resources, constants)

    def _inspect(self, image: bytes, entry: str, launch: Launch) -> tuple[int, list[int]]:
        """Resident blocks per SM, and the parameters' offsets where a tensor map makes them irregular.

        PyCUDA hides its function handles, so these questions go to a second copy of the module.
        """
        module = checked(bindings.cuModuleLoadData(image))
        function = checked(bindings.cuModuleGetFunction(module, entry.encode()))
        dynamic_limit = bindings.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(bindings.cuFuncSetAttribute(function, dynamic_limit, launch.shared))
        threads = math.prod(launch.block)
        blocks = checked(bindings.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, launch.shared))
        offsets = []
        if any(isinstance(argument, TensorMap) for argument in launch.args):
            offsets = [checked(bindings.cuFuncGetParamInfo(function, index)) for index in range(len(launch.args))]
        checked(bindings.cuModuleUnload(module))
        return blocks, offsets

    def synchronize(self) -> None:
        with _kernel_faults():
            self._context.synchronize()

    def time(self, runs: Sequence[Run], cold: bool) -> list[float]:
        with _kernel_faults():
            times = self._stopwatch.time(runs, cold)
        self.hides_launch_cost = self._stopwatch.held
        return times
