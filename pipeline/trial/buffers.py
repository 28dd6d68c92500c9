"""A plan's arrays on a device, each between two guard bands."""

import numpy as np

from pipeline.data.chunks import as_bytes
from pipeline.devices.device import Device
from pipeline.errors import Skip
from pipeline.schema.plan import Plan

GUARD_BYTES = 2**16
POISON = 0xFFF5  # repeated, a NaN in every float of 16 bits or more; no arithmetic makes this one
_TINY = 0x0101  # guards what the kernel writes: unlike a NaN, it changes when anything is added to it


def is_poison(values: np.ndarray) -> np.ndarray:
    pattern = np.full(values.nbytes // 2 + 1, POISON, np.uint16).view(np.uint8)[: values.nbytes]
    word = f"u{values.itemsize}"
    return (as_bytes(values).view(word) == pattern.view(word)).reshape(values.shape)


class GuardedBuffers:
    def __init__(self, plan: Plan, device: Device, guard_bytes: int = GUARD_BYTES, spare_bytes: int = 0) -> None:
        """Allocates nothing yet, so that a plan that does not fit is skipped before its inputs are made."""
        self.plan, self.device, self._guard_bytes = plan, device, guard_bytes
        self.addresses: dict[str, int] = {}
        self._arrays = plan.arrays
        self._sizes = {name: array.nbytes + array.nbytes % 2 + 2 * guard_bytes for name, array in self._arrays.items()}
        needed = sum(self._sizes.values()) + spare_bytes
        free = device.free_bytes()
        if needed > free:
            raise Skip(f"needs {needed:,} bytes of memory on the device, and {free:,} are free")

    def allocate(self) -> None:
        self._memory = {name: self.device.allocate(size) for name, size in self._sizes.items()}
        for name, memory in self._memory.items():
            self.addresses[name] = memory.address + self._guard_bytes
            self.device.fill(memory.address, self._sizes[name], self._guard_pattern(name))

    def _guard_pattern(self, name: str) -> int:
        """An input has NaN around it, so that reading past its end spoils the result."""
        return POISON if name in self.read_only else _TINY

    @property
    def read_only(self) -> list[str]:
        return [name for name in self.plan.problem.inputs if name not in self.plan.problem.outputs]

    def poison(self) -> None:
        """Fills the outputs and the workspace with values that no kernel gives."""
        for name, array in self._arrays.items():
            if name not in self.plan.problem.inputs:
                self.device.fill(self.addresses[name], array.nbytes, POISON)
                if array.nbytes % 2:
                    self.device.write(self.addresses[name] + array.nbytes - 1, np.array([POISON & 0xFF], np.uint8))

    def read(self, name: str) -> np.ndarray:
        values = np.empty(self._arrays[name].shape, self._arrays[name].dtype.numpy)
        self.device.read(self.addresses[name], values)
        return values

    def holds(self, name: str, values: np.ndarray) -> bool:
        return self.device.holds(self.addresses[name], values)

    def overruns(self) -> list[str]:
        """Describes each guard band that has been written to."""
        found, band = [], np.empty(self._guard_bytes, np.uint8)
        for name, array in self._arrays.items():
            intact = np.full(band.size // 2 + 1, self._guard_pattern(name), np.uint16).view(np.uint8)
            for side, offset in (("before the start", -band.size), ("past the end", array.nbytes)):
                self.device.read(self.addresses[name] + offset, band)
                if changed := np.count_nonzero(band != intact[offset % 2 :][: band.size]):
                    found.append(f"{changed} bytes {side} of {name}")
        return found
