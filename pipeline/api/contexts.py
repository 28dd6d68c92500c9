"""The CUDA context of `load_kernel`'s caller. Only a call that needs a GPU imports this."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from pipeline.data.chunks import as_bytes
from pipeline.devices.discovery import INSTALL_CUDA
from pipeline.errors import UsageError

try:
    from cuda.bindings import driver

    from pipeline.devices.bindings import checked
    from pipeline.devices.cuda_loader import CudaLoader
except ModuleNotFoundError as error:
    raise UsageError(f"running on a GPU needs the module {error.name}. Run: {INSTALL_CUDA}") from None


class Context:
    """A CUDA context that belongs to the caller, and what a call needs of it beside launches."""

    def __init__(self, handle: Any) -> None:
        self._handle, self._number = handle, int(handle)
        with self.current():
            self.loader = CudaLoader(keeps_code=True)

    @property
    def is_current(self) -> bool:
        return int(driver.cuCtxGetCurrent()[1]) == self._number

    @contextmanager
    def current(self) -> Iterator[None]:
        checked(driver.cuCtxPushCurrent(self._handle))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate(self, nbytes: int, stream: int) -> int:
        """In the stream's order, as `free` is, so that neither waits and both can be captured."""
        return int(checked(driver.cuMemAllocAsync(nbytes, stream)))

    def free(self, address: int, stream: int) -> None:
        checked(driver.cuMemFreeAsync(address, stream))

    def upload(self, address: int, values: np.ndarray, stream: int) -> None:
        checked(driver.cuMemcpyHtoDAsync(address, as_bytes(values).ctypes.data, values.nbytes, stream))

    def download(self, address: int, into: np.ndarray, stream: int) -> None:
        checked(driver.cuMemcpyDtoHAsync(as_bytes(into).ctypes.data, address, into.nbytes, stream))
        checked(driver.cuStreamSynchronize(stream))

    def order(self, first: int, second: int) -> None:
        """Makes the second stream wait for what the first has been given so far."""
        if checked(driver.cuStreamIsCapturing(first or second)):
            raise UsageError(
                "a step works on the default stream, which no graph can capture. Give it `stream` in its args."
            )
        event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        checked(driver.cuEventRecord(event, first))
        checked(driver.cuStreamWaitEvent(second, event, 0))
        checked(driver.cuEventDestroy(event))


@cache
def _context(handle: int) -> Context:
    return Context(driver.CUcontext(handle))


@cache
def _primary_context(gpu: int) -> Context:
    return _context(int(checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(gpu))))))


def context_on(gpu: int | None) -> Context:
    """The current context if it is on this GPU, or else the GPU's primary one, which all libraries share."""
    checked(driver.cuInit(0))
    current = int(checked(driver.cuCtxGetCurrent()))
    if current and gpu in (None, int(checked(driver.cuCtxGetDevice()))):
        return _context(current)
    return _primary_context(gpu or 0)
