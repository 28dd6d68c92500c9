"""A step's arguments as the bytes that a kernel or a C++ function receives."""

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence

from pipeline.devices.device import Addresses
from pipeline.errors import Skip
from pipeline.schema.dtypes import Array, Scalar
from pipeline.schema.plan import Argument, FromWorker, TensorMap

EncodeMap = Callable[[TensorMap, int], bytes]
_ALIGNMENT = 128  # the most that any argument needs, which is a tensor map's


def no_tensor_maps(tensor_map: TensorMap, address: int) -> bytes:
    raise Skip("uses TMA, which the CPU device does not emulate")


def argument_bytes(args: Iterable[Argument], addresses: Addresses, stream: int, encode_map: EncodeMap) -> list[bytes]:
    words = []
    for argument in args:
        if isinstance(argument, Scalar):
            words.append(argument.to_bytes())
        elif isinstance(argument, Array):
            words.append(struct.pack("Q", addresses[argument.name] + argument.offset))
        elif isinstance(argument, TensorMap):
            words.append(encode_map(argument, addresses[argument.array.name] + argument.array.offset))
        else:
            words.append(struct.pack("Q", stream if isinstance(argument, FromWorker) else 0))
    return words


def pack(words: Iterable[bytes], offsets: Sequence[int]) -> bytes:
    """Lays the arguments out as a kernel's parameter block."""
    packed = b""
    for word, offset in zip(words, offsets, strict=True):
        packed = packed.ljust(offset, b"\0") + word
    return packed


class ByAddress:
    """The arguments as C's `void**`, at `address`. They live as long as this object does."""

    def __init__(self, words: Sequence[bytes]) -> None:
        self._values = ctypes.create_string_buffer(_ALIGNMENT * (len(words) + 1))
        start = -(-ctypes.addressof(self._values) // _ALIGNMENT) * _ALIGNMENT
        ctypes.memmove(start, b"".join([word.ljust(_ALIGNMENT, b"\0") for word in words]), _ALIGNMENT * len(words))
        self._pointers = (ctypes.c_void_p * len(words))(*range(start, start + _ALIGNMENT * len(words), _ALIGNMENT))
        self.address = ctypes.addressof(self._pointers)
