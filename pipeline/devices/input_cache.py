"""Copies of recent inputs on the GPU. Sending inputs again, and fetching them to compare, is most of a short trial."""

import struct
from contextlib import suppress
from typing import Any

import numpy as np
from pycuda import driver

_LARGEST, _MOST = 2**25, 8


class InputCache:
    def __init__(self, module: Any, stream: Any) -> None:
        self._differ, self._stream = module.get_function("differ"), stream
        self._found = driver.mem_alloc(4)
        self._copies: dict[int, tuple[np.ndarray, Any]] = {}  # holding the array keeps its id its own

    def remember(self, address: int, values: np.ndarray) -> None:
        """Keeps a copy of the values, taken from the address that they have just been written to."""
        if values.nbytes <= _LARGEST and not values.nbytes % 16:
            if len(self._copies) == _MOST:
                del self._copies[next(iter(self._copies))]
            with suppress(driver.MemoryError):
                copy = driver.mem_alloc(values.nbytes)
                self._copies[id(values)] = values, copy
                driver.memcpy_dtod(copy, address, values.nbytes)

    def __contains__(self, values: np.ndarray) -> bool:
        return id(values) in self._copies

    def restore(self, address: int, values: np.ndarray) -> None:
        driver.memcpy_dtod(address, self._copies[id(values)][1], values.nbytes)

    def equal(self, address: int, values: np.ndarray) -> bool:
        count, found = values.nbytes // 16, np.ones(1, np.int32)
        arguments = struct.pack("4Q", address, int(self._copies[id(values)][1]), count, int(self._found))
        driver.memset_d32(self._found, 0, 1)
        self._differ._launch_kernel((-(-count // 256),), (256,), arguments, 0, self._stream)
        driver.memcpy_dtoh(found, self._found)
        return not found[0]
