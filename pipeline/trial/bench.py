"""A plan set up on a device: its arrays between guard bands, and its steps ready to run."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from pipeline.code.functions import load
from pipeline.data.chunks import as_bytes
from pipeline.devices.device import Device, Run, combined
from pipeline.errors import Skip
from pipeline.schema.dtypes import Array, DType, Scalar
from pipeline.schema.plan import Call, FromWorker, Launch, Plan

GUARD_BYTES = 2**16
POISON = 0xFFF5  # repeated, a NaN in every float of 16 bits or more; no arithmetic makes this one
_TINY = 0x0101  # guards what the kernel writes: unlike a NaN, it changes when anything is added to it


def is_poison(values: np.ndarray) -> np.ndarray:
    pattern = np.full(values.nbytes // 2 + 1, POISON, np.uint16).view(np.uint8)[: values.nbytes]
    word = f"u{values.itemsize}"
    return (as_bytes(values).view(word) == pattern.view(word)).reshape(values.shape)


class Bench:
    def __init__(self, plan: Plan, device: Device, guard_bytes: int = GUARD_BYTES) -> None:
        self.plan, self.device, self._guard_bytes = plan, device, guard_bytes
        self.resources: dict[str, float] = {}
        self.notes: dict[str, str] = {}
        self._steps: list[Run] = []
        self._constants: list[tuple[str, int]] = []  # an input, and a further address that holds it
        self._arrays = plan.arrays
        sizes = {name: array.nbytes + array.nbytes % 2 + 2 * guard_bytes for name, array in self._arrays.items()}
        if (needed := sum(sizes.values())) > (free := device.free_bytes()):
            raise Skip(f"needs {needed:,} bytes of memory on the device, and {free:,} are free")
        self._sizes = sizes
        self._addresses: dict[str, int] = {}

    def allocate(self) -> None:
        self._memory = {name: self.device.allocate(size) for name, size in self._sizes.items()}
        for name, memory in self._memory.items():
            self._addresses[name] = memory.address + self._guard_bytes
            self.device.fill(memory.address, self._sizes[name], self._guard_pattern(name))

    def _guard_pattern(self, name: str) -> int:
        """NaN around an input, so that reading past its end spoils the result."""
        return POISON if name in self.read_only else _TINY

    @property
    def read_only(self) -> list[str]:
        return [name for name in self.plan.problem.inputs if name not in self.plan.problem.outputs]

    def prepare(self) -> None:
        """Loads kernels and constructs calls. The arrays should hold real values, since a library may tune on them."""
        for step in self.plan.steps:
            if isinstance(step, Launch):
                loaded = self.device.load(step, self._addresses)
                self._steps.append(loaded.run)
                self._constants += [(array.name, loaded.constants[name]) for name, array in step.constants.items()]
                self.resources = combined(self.resources, loaded.resources)
            else:
                self._steps.append(self._prepare_call(step))

    def _prepare_call(self, call: Call) -> Run:
        try:
            code = load(call.function)
        except ModuleNotFoundError as error:
            raise Skip(f"needs the Python module {error.name}, which is not installed") from None
        args = [self._python_value(argument) for argument in call.args]
        if not inspect.isclass(code):
            return partial(code, *args)
        prepared: Any = code(*args)
        self.notes |= {str(key): str(value) for key, value in getattr(prepared, "notes", {}).items()}
        return prepared

    def _python_value(self, argument: object) -> Any:
        match argument:
            case Array(name=name):
                return self.device.view(self._addresses[name], argument)
            case Scalar(dtype, value):
                return dtype.numpy.type(value)
            case DType(name):
                return name
            case FromWorker(name):
                return self.device if name == "device" else self.device.stream
        return argument

    def run(self) -> None:
        for step in self._steps:
            step()

    def write(self, inputs: Mapping[str, np.ndarray]) -> None:
        for name, values in inputs.items():
            self.device.write_input(self._addresses[name], values)
        for name, address in self._constants:
            self.device.write(address, inputs[name])

    def poison(self) -> None:
        for name, array in self._arrays.items():
            if name not in self.plan.problem.inputs:
                self.device.fill(self._addresses[name], array.nbytes, POISON)
                if array.nbytes % 2:
                    self.device.write(self._addresses[name] + array.nbytes - 1, np.array([POISON & 0xFF], np.uint8))

    def read(self, name: str) -> np.ndarray:
        values = np.empty(self._arrays[name].shape, self._arrays[name].dtype.numpy)
        self.device.read(self._addresses[name], values)
        return values

    def holds(self, name: str, values: np.ndarray) -> bool:
        return self.device.holds(self._addresses[name], values)

    def overruns(self) -> list[str]:
        found, band = [], np.empty(GUARD_BYTES, np.uint8)
        for name, array in self._arrays.items():
            intact = np.full(GUARD_BYTES // 2 + 1, self._guard_pattern(name), np.uint16).view(np.uint8)
            for side, offset in (("before the start", -GUARD_BYTES), ("past the end", array.nbytes)):
                self.device.read(self._addresses[name] + offset, band)
                if changed := np.count_nonzero(band != intact[offset % 2 :][:GUARD_BYTES]):
                    found.append(f"{changed} bytes {side} of {name}")
        return found
