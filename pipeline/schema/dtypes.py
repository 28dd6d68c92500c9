"""Element types, and the two things that YAML makes of them: arrays `T[m, k]` and scalars `int32(n)`."""

import importlib
import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.errors import Skip, unknown


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    storage: str
    cpp: str
    precision: int = 0  # significant bits of a floating-point type
    header: str = ""

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        """A type equals its name, so a parameter that is a type may be compared with `fp32` or with `'fp32'`."""
        return isinstance(other, DType | str) and self.name == str(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process it is that process's own object, so that `T is fp32` holds there too."""
        return _named, (self.name,)

    def __getitem__(self, shape: int | tuple[int, ...]) -> "Array":
        extents = shape if isinstance(shape, tuple) else (shape,)
        if not all(isinstance(extent, int) and extent > 0 for extent in extents):
            raise ValueError(f"extents must be positive whole numbers, not {extents}")
        return Array(self, extents)

    def __call__(self, *values: Any) -> "Scalar | Array":
        """`int32(n)` is a scalar, `fp32(a, b)` a vector such as float2, and `uint32(x)` an array seen as this type."""
        if len(values) == 1 and isinstance(array := values[0], Array):
            if array.nbytes % self.size or array.offset % self.size:
                raise Skip(f"{array.name} has {array.nbytes} bytes from byte {array.offset}, which are no whole {self}")
            return replace(array, dtype=self, shape=(array.nbytes // self.size,))
        if not 1 <= len(values) <= 4:
            raise ValueError("a scalar has one value, and a vector up to four")
        numbers = tuple(map(self.number, values))
        return Scalar(self, numbers if len(numbers) > 1 else numbers[0])

    def number(self, value: float) -> float:
        """The value as this type takes it."""
        if not self.is_integer:
            return float(value)
        if value != int(value):
            raise ValueError(f"{value} is not a whole number")
        if self is not BOOL and not self.lowest <= value <= self.largest:
            raise Skip(f"the argument {value} does not fit in {self}")
        return int(value)

    @property
    def _library(self) -> Any:
        """Importing ml_dtypes can take a second, so only its own types do."""
        return np if hasattr(np, self.storage) else importlib.import_module("ml_dtypes")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(getattr(self._library, self.storage))

    @cached_property
    def size(self) -> int:
        """In bytes. It is read from the name, since planning needs nothing else of ml_dtypes."""
        bits = re.search(r"\d+", self.storage)
        return int(bits[0]) // 8 if bits else 1

    @property
    def is_integer(self) -> bool:
        return not self.precision

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding to nearest."""
        return 2.0**-self.precision

    @cached_property
    def largest(self) -> float:
        return np.iinfo(self.numpy).max if self.is_integer else float(self._library.finfo(self.numpy).max)

    @cached_property
    def lowest(self) -> float:
        return np.iinfo(self.numpy).min if self.is_integer else -self.largest

    @property
    def underflow(self) -> float:
        """The absolute error of storing a tiny value. fp32 arithmetic may flush its subnormals to zero."""
        arithmetic = np.float64 if self.name == "fp64" else np.float32
        return max(float(self._library.finfo(self.numpy).smallest_subnormal), float(np.finfo(arithmetic).tiny))

    def cast(self, values: np.ndarray) -> np.ndarray:
        stored = values.astype(self.numpy)
        if self.name == "tf32":  # rounded here, so that truncating and rounding hardware see the same values
            rounded = ((stored.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
            return np.where(np.isnan(stored), stored, rounded)
        return stored


@dataclass(frozen=True)
class Array:
    """A dense row-major array. Those that a kernel's YAML declares have a name."""

    dtype: DType
    shape: tuple[int, ...]
    name: str = ""
    offset: int = 0  # in bytes, into the array of that name

    def __add__(self, elements: int) -> "Array":
        """As C++ adds to a pointer."""
        if not isinstance(elements, int):
            raise TypeError("only a whole number of elements can be added to an array")
        if not 0 <= elements < self.count:
            raise Skip(f"{self.name} + {elements} is outside its {self.count} elements")
        return replace(self, shape=(self.count - elements,), offset=self.offset + elements * self.dtype.size)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.size


@dataclass(frozen=True)
class Scalar:
    dtype: DType
    value: float | tuple[float, ...]

    def to_bytes(self) -> bytes:
        return np.array(self.value, self.dtype.numpy).tobytes()


BOOL = DType("bool", "bool", "bool")  # for arguments only
DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("fp64", "float64", "double", 53),
        DType("fp32", "float32", "float", 24),
        DType("tf32", "float32", "float", 11),
        DType("fp16", "float16", "__half", 11, "cuda_fp16.h"),
        DType("bf16", "bfloat16", "__nv_bfloat16", 8, "cuda_bf16.h"),
        DType("fp8", "float8_e4m3fn", "__nv_fp8_e4m3", 4, "cuda_fp8.h"),
        *(
            DType(f"{sign}int{bits}", f"{sign}int{bits}", f"{sign}int{bits}_t")
            for sign in ("", "u")
            for bits in (64, 32, 16, 8)
        ),
    )
}
ALIASES = {
    **dict.fromkeys(("float64", "double", "f64"), "fp64"),
    **dict.fromkeys(("float32", "float", "single", "f32"), "fp32"),
    **dict.fromkeys(("float16", "half", "f16"), "fp16"),
    **dict.fromkeys(("float8", "e4m3"), "fp8"),
    "bfloat16": "bf16",
    "int": "int32",
}


def _named(name: str) -> DType:
    return BOOL if name == BOOL.name else DTYPES[name]


def parse_dtype(name: object) -> DType:
    word = str(name).lower()
    dtype = DTYPES.get(ALIASES.get(word, word))
    if dtype is None:
        raise unknown("dtype", name, DTYPES)
    return dtype


def dtypes_named(storage: str) -> list[DType]:
    """Those that NumPy, PyTorch and DLPack call by this name, such as `float32`."""
    return [dtype for dtype in DTYPES.values() if dtype.storage == storage]
