"""Callers' arrays: where their memory is and how it is laid out, whichever library they come from."""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import UsageError
from pipeline.schema.dtypes import DTYPES, Array, dtypes_named

HOST = -1  # in place of a GPU's number


class Described(NamedTuple):
    type_name: str  # as NumPy has it, such as `float32`
    shape: tuple[int, ...]
    gpu: int
    is_dense: bool  # row-major, with no gaps
    address: int
    owner: object = None  # keeps the address valid, where the array alone may not


class ArrayLibrary:
    """Any library that speaks DLPack. Those that we know can also make arrays, and have a current stream."""

    def describe(self, array: Any, stream: int | None) -> Described:
        return _through_dlpack(array, stream)

    def address(self, array: Any) -> int:
        return self.describe(array, None).address

    def stream(self, gpu: int) -> int | None:
        return None

    def empty(self, array: Array, gpu: int) -> Any:
        raise UsageError(f"arrays of this library cannot be made here. Pass {array.name} with `out=`.")


class _NumPy(ArrayLibrary):
    def describe(self, array: Any, stream: int | None) -> Described:
        name = array.dtype.name if array.dtype.isnative else f"byte-swapped {array.dtype.name}"
        return Described(name, array.shape, HOST, array.flags.c_contiguous, array.__array_interface__["data"][0])

    def empty(self, array: Array, gpu: int) -> Any:
        return np.empty(array.shape, array.dtype.numpy)


class _PyTorch(ArrayLibrary):
    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._types = {dtype.storage: getattr(torch, dtype.storage, None) for dtype in DTYPES.values()}
        self._names = {kind: name for name, kind in self._types.items()}

    def describe(self, array: Any, stream: int | None) -> Described:
        if not (array.is_cuda or array.is_cpu) or array.layout is not self._torch.strided:
            raise UsageError(
                f"a {array.layout} tensor on {array.device} cannot be used. Make it dense, on cuda or cpu."
            )
        name = self._names.get(array.dtype) or str(array.dtype).removeprefix("torch.")
        return Described(
            name, array.shape, array.get_device(), array.is_contiguous() and not array.is_neg(), array.data_ptr()
        )

    def address(self, array: Any) -> int:
        return array.data_ptr()

    def stream(self, gpu: int) -> int | None:
        return self._torch._C._cuda_getCurrentRawStream(gpu)  # as Triton does; the public way makes an object

    def empty(self, array: Array, gpu: int) -> Any:
        return self._torch.empty(
            array.shape, dtype=self._types[array.dtype.storage], device="cpu" if gpu == HOST else gpu
        )


class _CuPy(ArrayLibrary):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self._names: dict[Any, str] = {}  # NumPy works a type's name out anew each time

    def describe(self, array: Any, stream: int | None) -> Described:
        name = self._names.get(array.dtype) or self._names.setdefault(array.dtype, array.dtype.name)
        return Described(name, array.shape, array.data.device_id, array.flags.c_contiguous, array.data.ptr)

    def stream(self, gpu: int) -> int | None:
        return self._cupy.cuda.get_current_stream(gpu).ptr

    def empty(self, array: Array, gpu: int) -> Any:
        with self._cupy.cuda.Device(gpu):
            return self._cupy.empty(array.shape, array.dtype.numpy)


NUMPY, DLPACK = _NumPy(), ArrayLibrary()
_libraries: dict[type, ArrayLibrary] = {np.ndarray: NUMPY, np.memmap: NUMPY}


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, type)


def library_of(array: object, name: str) -> ArrayLibrary:
    kind = type(array)
    if kind not in _libraries:
        if not is_array(array) or isinstance(array, np.ma.MaskedArray):
            raise UsageError(
                f"{name} is a {kind.__name__}. Give an array of NumPy, PyTorch, CuPy or another DLPack library."
            )
        bases = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
        known = {"numpy.ndarray": lambda: NUMPY, "torch.Tensor": _PyTorch, "cupy.ndarray": _CuPy}
        _libraries[kind] = next((make() for base, make in known.items() if base in bases), DLPACK)
    return _libraries[kind]


def describe_array(array: object, name: str) -> Described:
    return library_of(array, name).describe(array, None)


def on_host(array: Any, name: str) -> np.ndarray:
    """The values as a NumPy array, in their own type."""
    library = library_of(array, name)
    if isinstance(library, _PyTorch):
        matching, tensor = dtypes_named(library.describe(array, None).type_name), array.detach().cpu().resolve_neg()
        if matching:  # NumPy has no bf16 or fp8 that PyTorch knows of, so the bytes are handed over
            raw = tensor.contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
            values = raw.view(matching[0].numpy).reshape(tensor.shape)
        else:
            values = tensor.numpy()
    else:
        values = array.get() if isinstance(library, _CuPy) else np.asarray(array)
    if not values.size or values.dtype.kind in "cOSUMm":
        raise UsageError(f"{name} is {values.dtype}, of the shape {values.shape}. Give at least one real number.")
    return np.atleast_1d(values)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_DL_HOST, _DL_CUDA, _DL_MANAGED = 1, 2, 13
_DL_TYPES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 6: "bool", 10: "float8_e4m3fn"}
_LEGACY_STREAM = 1  # DLPack's name for the default stream
_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _through_dlpack(array: Any, stream: int | None) -> Described:
    """Given a stream, the array's library makes that wait for whatever is still writing the array."""
    device_type, _ = array.__dlpack_device__()
    if device_type not in (_DL_HOST, _DL_CUDA, _DL_MANAGED):
        raise UsageError(f"an array is on a device of DLPack's type {int(device_type)}. Move it to an NVIDIA GPU.")
    is_host = device_type == _DL_HOST
    capsule = array.__dlpack__() if is_host or stream is None else array.__dlpack__(stream=stream or _LEGACY_STREAM)
    tensor = _DLTensor.from_address(_in_capsule(capsule, b"dltensor"))
    shape, is_dense, expected = tuple(tensor.shape[: tensor.dimensions]), tensor.lanes == 1, 1
    for axis in reversed(range(tensor.dimensions)) if tensor.strides else ():
        is_dense = is_dense and (shape[axis] == 1 or tensor.strides[axis] == expected)
        expected *= shape[axis]
    name = _DL_TYPES.get(tensor.code, f"DLPack's type {tensor.code}").format(tensor.bits)
    return Described(
        name, shape, HOST if is_host else tensor.device_id, is_dense, tensor.data + tensor.byte_offset, capsule
    )
