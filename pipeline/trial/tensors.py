"""The array libraries that a `call` step may work in. Each is imported only by a step that asks for it."""

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from pipeline.devices.device import Loader
from pipeline.errors import Skip
from pipeline.schema.dtypes import DTYPES, Array


class TensorLibrary:
    """NumPy, on the CPU device. The others differ from it in a few methods."""

    def __init__(self, module: Any, loader: Loader) -> None:
        self._module, self._loader = module, loader

    def view(self, address: int, array: Array) -> Any:
        return self._loader.view(address, array)

    def using(self, stream: int) -> AbstractContextManager[object]:
        """Makes this the library's current stream."""
        return nullcontext()

    def type_name(self, tensor: Any) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def dense(self, tensor: Any) -> Any:
        """The tensor itself if it is contiguous, and otherwise a copy that is."""
        return self._module.ascontiguousarray(tensor)

    def address(self, tensor: Any) -> int:
        return int(tensor.ctypes.data)


class _PyTorch(TensorLibrary):
    def view(self, address: int, array: Array) -> Any:
        raw = self._module.as_tensor(self._loader.view(address, Array(DTYPES["uint8"], (array.nbytes,))))
        return raw.view(getattr(self._module, array.dtype.storage)).view(array.shape)

    def using(self, stream: int) -> AbstractContextManager[object]:
        cuda = self._module.cuda
        if not self._loader.target.is_gpu:
            return nullcontext()
        return cuda.stream(cuda.ExternalStream(stream) if stream else cuda.default_stream())

    def dense(self, tensor: Any) -> Any:
        return tensor.resolve_neg().contiguous()

    def address(self, tensor: Any) -> int:
        return int(tensor.data_ptr())


class _CuPy(TensorLibrary):
    def view(self, address: int, array: Array) -> Any:
        cuda = self._module.cuda
        pointer = cuda.MemoryPointer(cuda.UnownedMemory(address, array.nbytes, None), 0)
        try:
            return self._module.ndarray(array.shape, array.dtype.numpy, pointer)
        except (TypeError, ValueError):
            raise Skip(f"this CuPy has no {array.dtype}") from None

    def using(self, stream: int) -> AbstractContextManager[object]:
        return self._module.cuda.ExternalStream(stream) if stream else self._module.cuda.Stream.null

    def address(self, tensor: Any) -> int:
        return int(tensor.data.ptr)


def library_named(name: str, loader: Loader) -> TensorLibrary:
    if name == "cupy" and not loader.target.is_gpu:
        raise Skip("takes CuPy arrays, which need a GPU")
    module = importlib.import_module(name)
    if name == "torch" and loader.target.is_gpu and not module.cuda.is_available():
        raise Skip(f"needs a PyTorch that can use this GPU, and {module.__version__} cannot")
    return (_PyTorch if name == "torch" else _CuPy)(module, loader)


def library_of(tensor: Any, loader: Loader) -> TensorLibrary | None:
    """None for anything but a plain array in the device's memory. A subclass could put off its work."""
    torch, cupy, on_gpu = sys.modules.get("torch"), sys.modules.get("cupy"), loader.target.is_gpu
    if torch and type(tensor) is torch.Tensor and tensor.is_cuda == on_gpu:
        return _PyTorch(torch, loader)
    if cupy and type(tensor) is cupy.ndarray and on_gpu:
        return _CuPy(cupy, loader)
    is_numpys = type(tensor) is np.ndarray or isinstance(tensor, np.generic)
    return TensorLibrary(np, loader) if is_numpys and not on_gpu else None
