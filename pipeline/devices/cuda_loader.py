"""Loads and launches kernels in whichever CUDA context is current: a worker's, or that of `load_kernel`'s caller."""

import math
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

from pipeline.compilers.compiler import Binary
from pipeline.compilers.cubin import Cubin
from pipeline.devices.arguments import ByAddress, argument_bytes
from pipeline.devices.bindings import checked, encode_tensor_map
from pipeline.devices.compatibility import refused_by_driver
from pipeline.devices.device import Addresses, Fault, Loaded, Run, missing_constant
from pipeline.devices.launchers import Library, load_launcher
from pipeline.errors import Skip
from pipeline.schema.dtypes import Array, Scalar
from pipeline.schema.plan import Launch, Launcher, Target

_MEMSETS = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}


@dataclass(frozen=True)
class DeviceArray:
    """CuPy, PyTorch, Numba and PyCUDA all take this without a copy."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # The interface has no names for bf16 and fp8, which travel as integers of their width.
        is_numpys = self.dtype.type.__module__ == "numpy"
        typestr = self.dtype.str if is_numpys else f"<i{self.dtype.itemsize}"
        return {"version": 3, "data": (self.address, False), "shape": self.shape, "typestr": typestr}


class Module:
    """A cubin on the GPU, which is unloaded with this object."""

    def __init__(self, binary: Binary, target: Target) -> None:
        self.cubin = Cubin(binary)
        status, handle = driver.cuModuleLoadData(self.cubin.image)
        if status.name in ("CUDA_ERROR_INVALID_IMAGE", "CUDA_ERROR_NO_BINARY_FOR_GPU"):
            raise refused_by_driver(target, status.name, int(checked(driver.cuDriverGetVersion())))
        self.handle = checked((status, handle))
        weakref.finalize(self, driver.cuModuleUnload, self.handle).atexit = False


class Kernel:
    """A module's entry, with the shape of one launch."""

    def __init__(self, module: Module, launch: Launch, capability: int) -> None:
        self._module, self._launch = module, launch
        self._function = checked(driver.cuModuleGetFunction(module.handle, module.cubin.entry.encode()))
        if capability >= 90:
            self.set("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)

    def get(self, name: str) -> int:
        attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(checked(driver.cuFuncGetAttribute(attribute, self._function)))

    def set(self, name: str, value: int) -> None:
        attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        checked(driver.cuFuncSetAttribute(self._function, attribute, value))

    def resident_blocks(self) -> int:
        """How many blocks one SM holds at a time."""
        question = (self._function, math.prod(self._launch.block), self._launch.shared)
        return int(checked(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(*question)))

    def own_cluster(self) -> tuple[int, ...]:
        """Its `__cluster_dims__`, if it has them."""
        extents = tuple(self.get(f"REQUIRED_CLUSTER_{name}") for name in ("WIDTH", "HEIGHT", "DEPTH"))
        return extents if math.prod(extents) > 1 else ()

    def resident_clusters(self) -> int:
        status, count = driver.cuOccupancyMaxActiveClusters(self._function, self._configuration(0))
        return 0 if status else int(count)

    def constant(self, name: str) -> int:
        status, address, _ = driver.cuModuleGetGlobal(self._module.handle, name.encode())
        if status:
            raise missing_constant(name)
        return int(address)

    def _configuration(self, stream: int) -> Any:
        launch, config, attributes = self._launch, driver.CUlaunchConfig(), []

        def value_of(name: str) -> Any:
            attributes.append(driver.CUlaunchAttribute())
            attributes[-1].id = getattr(driver.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
            return attributes[-1].value

        if launch.cluster:
            cluster = value_of("CLUSTER_DIMENSION").clusterDim
            cluster.x, cluster.y, cluster.z = launch.cluster
        if launch.cooperative:
            value_of("COOPERATIVE").cooperative = 1
        if launch.dependent:
            value_of("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
        config.sharedMemBytes, config.hStream = launch.shared, stream
        config.attrs, config.numAttrs = attributes, len(attributes)
        return config

    def bind(self, addresses: Addresses, stream: int) -> Run:
        config = self._configuration(stream)
        arguments = ByAddress(argument_bytes(self._launch.args, addresses, stream, encode_tensor_map))

        def run() -> None:
            if status := driver.cuLaunchKernelEx(config, self._function, arguments.address, 0)[0]:
                raise Fault(f"the launch of {self._launch.unit.code.symbol} failed with {status.name}")

        return run


class CudaLoader:
    def __init__(self, keeps_code: bool = False) -> None:
        """With `keeps_code` each binary is loaded once and for good, as a CUDA graph that launches it needs."""
        self._keeps_code = keeps_code
        self._code: dict[Path, Any] = {}
        self._gpu = checked(driver.cuCtxGetDevice())
        self.target = Target(
            name=checked(driver.cuDeviceGetName(256, self._gpu)).partition(b"\0")[0].decode(),
            capability=10 * self.attribute("COMPUTE_CAPABILITY_MAJOR") + self.attribute("COMPUTE_CAPABILITY_MINOR"),
            sms=self.attribute("MULTIPROCESSOR_COUNT"),
            max_shared=self.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            clock_mhz=self.attribute("CLOCK_RATE") / 1e3,
            peak_gbps=self._peak_gbps(),
            pci_bus_id=checked(driver.cuDeviceGetPCIBusId(32, self._gpu)).partition(b"\0")[0].decode(),
            l2_bytes=self.attribute("L2_CACHE_SIZE"),
        )

    def attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(attribute, self._gpu)))

    def _peak_gbps(self) -> float:
        if self.attribute("INTEGRATED"):  # its memory is the host's, and the driver's figures for that are far off
            return 0
        return 2 * self.attribute("MEMORY_CLOCK_RATE") * self.attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8e6

    def view(self, address: int, array: Array) -> DeviceArray:
        return DeviceArray(address, array.shape, array.dtype.numpy)

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        checked(driver.cuMemcpyDtoDAsync(target, source, nbytes, stream))

    def set(self, address: int, count: int, value: Scalar, stream: int) -> None:
        pattern = value.to_bytes()
        if len(pattern) == 8 and pattern[:4] == pattern[4:]:
            pattern, count = pattern[:4], 2 * count
        if len(pattern) < 8:
            checked(_MEMSETS[len(pattern)](address, int.from_bytes(pattern, "little"), count, stream))
            return
        for half in (0, 4):  # the driver repeats 4 bytes at most, so each half is set as a column
            word = int.from_bytes(pattern[half : half + 4], "little")
            checked(driver.cuMemsetD2D32Async(address + half, 8, word, 1, count, stream))

    def load(self, step: Launch | Launcher, binary: Binary) -> Loaded:
        code: Any = self._code.get(binary.folder)
        if not code:
            code = Library(binary) if isinstance(step, Launcher) else Module(binary, self.target)
        if self._keeps_code:
            self._code[binary.folder] = code
        if isinstance(step, Launcher):
            return load_launcher(step, code, encode_tensor_map)
        kernel = Kernel(code, step, self.target.capability)
        resources = code.cubin.resources | self._check_fit(kernel, step)
        return Loaded(kernel.bind, resources, {name: kernel.constant(name) for name in step.constants})

    def _check_fit(self, kernel: Kernel, launch: Launch) -> dict[str, float]:
        """Skips a launch that this GPU cannot hold. Returns its shared memory and occupancy."""
        threads, shared = math.prod(launch.block), kernel.get("SHARED_SIZE_BYTES") + launch.shared
        if shared > self.target.max_shared:
            raise Skip(f"needs {shared} bytes of shared memory, and the limit is {self.target.max_shared}")
        most = kernel.get("MAX_THREADS_PER_BLOCK")
        if threads > most:
            raise Skip(
                f"a block of {threads} threads exceeds the {most} "
                f"that its launch bounds and {kernel.get('NUM_REGS')} registers allow"
            )
        if launch.shared > kernel.get("MAX_DYNAMIC_SHARED_SIZE_BYTES"):
            kernel.set("MAX_DYNAMIC_SHARED_SIZE_BYTES", launch.shared)
        resident, blocks = kernel.resident_blocks(), math.prod(launch.grid)
        if launch.cooperative and blocks > resident * self.target.sms:
            raise Skip(f"a cooperative launch needs its {blocks} blocks at once, and {resident * self.target.sms} fit")
        cluster = launch.cluster or (kernel.own_cluster() if self.target.capability >= 90 else ())
        if cluster and not kernel.resident_clusters():
            raise Skip(f"a cluster of {cluster} such blocks does not fit this GPU, or the kernel's __cluster_dims__")
        warps = self.attribute("MAX_THREADS_PER_MULTIPROCESSOR") // 32
        return {"shared_bytes": shared, "occupancy": resident * -(-threads // 32) / warps}
