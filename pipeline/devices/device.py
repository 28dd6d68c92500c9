"""The seam between a trial and the hardware."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pipeline.code.sources import Sources
from pipeline.compilers.compiler import Binary
from pipeline.errors import CompileError
from pipeline.schema.dtypes import Array, Scalar
from pipeline.schema.plan import Launch, Launcher, Target, TranslationUnit

Run = Callable[[], object]
Addresses = Mapping[str, int]  # of a plan's arrays, by name


class Fault(Exception):
    """A kernel did something illegal, and the device cannot be used again in this process."""


@dataclass
class Memory:
    """An allocation, which lives as long as this object does."""

    address: int
    owner: object


@dataclass
class Loaded:
    """A step whose code is on the device. `bind` gives it its arrays and a stream, and may be called again."""

    bind: Callable[[Addresses, int], Run]
    resources: dict[str, float] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)  # the address of each `__constant__` variable


@dataclass
class Work:
    """One run to be timed, and what the device has learned about how to time it."""

    run: Run
    prepare: Run = lambda: None  # goes before each run, untimed
    scope: Callable[[], AbstractContextManager[object]] = nullcontext  # is entered around both, untimed
    on_default_stream: bool = False
    waits: bool = False  # it synchronises, or leaves its stream, so it cannot be queued ahead of time
    launched: list[str] = field(default_factory=list)  # the kernels and copies that it was seen to start
    includes_host_cost: bool = False


class Loader(Protocol):
    """What a program needs in order to run on arrays and a stream that belong to someone else."""

    target: Target

    def load(self, step: Launch | Launcher, binary: Binary) -> Loaded:
        """Puts a step's code on the device, or raises Skip if it cannot run there."""

    def view(self, address: int, array: Array) -> Any:
        """The array as a `call` step receives it."""

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        """Queues a copy within the device."""

    def set(self, address: int, count: int, value: Scalar, stream: int) -> None:
        """Queues the filling of an array with one value."""


class Device(Loader, Protocol):
    """A loader that also has memory, a stream and a stopwatch of its own."""

    stream: int
    tick_ms: float  # the step of its clock, where that is coarse enough to matter; otherwise 0

    def free_bytes(self) -> int: ...

    def allocate(self, nbytes: int) -> Memory: ...

    def write(self, address: int, values: np.ndarray) -> None: ...

    def read(self, address: int, into: np.ndarray) -> None: ...

    def write_input(self, address: int, values: np.ndarray) -> None:
        """Writes values that never change. The device may keep a copy, to write or compare them again quickly."""

    def holds(self, address: int, values: np.ndarray) -> bool:
        """Whether the memory has exactly these bits."""

    def fill(self, address: int, nbytes: int, pattern: int) -> None:
        """Repeats a 16-bit pattern."""

    def synchronize(self) -> None:
        """Waits for all streams."""

    def watch(self, work: Work) -> None:
        """Runs host code once, to learn how it must be timed. Raises Wrong if some of its work would escape."""

    def time(self, runs: Sequence[Work | Run], cold: bool) -> list[float]:
        """The milliseconds that each run takes, one after the other."""


def as_work(runs: Sequence[Work | Run]) -> list[Work]:
    return [run if isinstance(run, Work) else Work(run) for run in runs]


def helpers_unit(target: Target) -> TranslationUnit:
    """The kernels that the device itself needs."""
    code = Sources().cuda("helpers.cu:all", Path(__file__).parent)
    return TranslationUnit(code, "nvcc", f"sm_{target.capability}", signature=None)


def missing_constant(name: str) -> CompileError:
    return CompileError(f"error: the constant {name} was not found. Declare it __constant__ at file scope, not static.")
