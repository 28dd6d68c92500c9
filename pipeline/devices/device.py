"""The seam between a trial and the hardware."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pipeline.errors import CompileError
from pipeline.schema.dtypes import Array, Scalar
from pipeline.schema.plan import Launch, Target, TranslationUnit

Run = Callable[[], object]


class Fault(Exception):
    """A kernel did something illegal, and the device cannot be used again in this process."""


@dataclass
class Memory:
    """Lives as long as this object does."""

    address: int
    owner: object


@dataclass
class Loaded:
    run: Run
    resources: dict[str, float] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)  # the address of each `__constant__` variable


def combined(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    """The step with the most registers stands for the kernel, but any spill counts."""
    if not (first and second):
        return first or second
    largest = max(first, second, key=lambda resources: resources["registers"])
    return largest | {"spill_bytes": first["spill_bytes"] + second["spill_bytes"]}


class Device(Protocol):
    target: Target
    stream: int
    hides_launch_cost: bool  # in the last call of `time`

    def free_bytes(self) -> int: ...

    def allocate(self, nbytes: int) -> Memory: ...

    def write(self, address: int, values: np.ndarray) -> None: ...

    def read(self, address: int, into: np.ndarray) -> None: ...

    def write_input(self, address: int, values: np.ndarray) -> None:
        """For an array that never changes, and may well be written and compared again."""

    def holds(self, address: int, values: np.ndarray) -> bool:
        """Bit for bit."""

    def fill(self, address: int, nbytes: int, pattern: int) -> None:
        """Repeats a 16-bit pattern."""

    def view(self, address: int, array: Array) -> Any:
        """The array as a `call` step receives it."""

    def load(self, launch: Launch, addresses: Mapping[str, int]) -> Loaded: ...

    def synchronize(self) -> None: ...

    def time(self, runs: Sequence[Run], cold: bool) -> list[float]:
        """The milliseconds that each run takes, one after the other."""


def helpers_unit(target: Target) -> TranslationUnit:
    """The kernels that the device itself needs."""
    sources = (Path(__file__).with_name(name).read_text() for name in ("stopwatch.cu", "input_cache.cu"))
    return TranslationUnit("".join(sources), f"sm_{target.capability}")


def missing_constant(name: str) -> CompileError:
    return CompileError(f"error: the constant {name} was not found. Declare it __constant__ at file scope, not static.")


def argument_bytes(argument: Array | Scalar | None, addresses: Mapping[str, int]) -> bytes:
    if isinstance(argument, Scalar):
        return np.array(argument.value, argument.dtype.numpy).tobytes()
    return np.uint64(addresses[argument.name] if argument else 0).tobytes()


def pack(arguments: Iterable[bytes], offsets: Sequence[int] = ()) -> bytes:
    """Lays arguments out at the given offsets, or else each aligned to its own size."""
    packed = b""
    for index, argument in enumerate(arguments):
        offset = offsets[index] if offsets else len(packed) + -len(packed) % len(argument)
        packed = packed.ljust(offset, b"\0") + argument
    return packed
