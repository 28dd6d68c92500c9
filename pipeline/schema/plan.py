"""A concrete plan: all that a worker needs to run one trial, with no expression left in it."""

import json
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from pipeline.code.files import Function
from pipeline.code.snapshot import Snapshot
from pipeline.schema.dtypes import Array, DType, Scalar
from pipeline.schema.keys import Value
from pipeline.schema.settings import Settings
from pipeline.system.cache import digest_of

# Such a field stays out of a trial's identity while it is empty, so sweeps from before it existed still continue.
_OPTIONAL = {"optional": True}


@dataclass(frozen=True)
class Target:
    """The device that plans are made for. The CPU device takes the limits of a recent GPU."""

    name: str
    capability: int = 0  # 90 for sm_90; 0 on the CPU
    sms: int = 4
    max_shared: int = 227 * 1024
    clock_mhz: float = 0
    peak_gbps: float = 0
    pci_bus_id: str = ""

    @property
    def is_gpu(self) -> bool:
        return self.capability > 0


@dataclass(frozen=True)
class Distribution:
    name: str
    args: tuple[float, ...] = ()


@dataclass(frozen=True)
class StoredInput:
    """The values of an input file, which the sweep keeps as `inputs/<digest>.npy`."""

    digest: str
    label: str = field(compare=False)


Source = Distribution | Function | StoredInput


@dataclass(frozen=True)
class Problem:
    op: str
    dtype: DType
    sizes: dict[str, int]
    options: dict[str, Value]  # the scalars too
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    sources: dict[str, Source]
    probes: dict[str, dict[str, Source]]
    seed: int
    reference: Function
    has_own_bounds: bool
    reduction: int | None
    flops: int | None
    bytes: int
    rate: str

    @property
    def size(self) -> str:
        return "x".join(map(str, self.sizes.values()))

    @property
    def arguments(self) -> dict[str, Any]:
        """What references, generators and figures may ask for by name."""
        return {**self.sizes, **self.options}


@dataclass(frozen=True)
class TensorMap:
    array: Array
    box: tuple[int, ...]
    swizzle: int


@dataclass(frozen=True)
class FromWorker:
    """An argument of a call that only the worker has."""

    name: str


@dataclass(frozen=True)
class TranslationUnit:
    """One kernel's whole translation unit."""

    source: str
    arch: str  # "cpu" for emulation
    flags: tuple[str, ...] = ()
    include_dirs: tuple[Snapshot, ...] = field(default=(), compare=False)


Argument = Array | Scalar | TensorMap | None


@dataclass(frozen=True)
class Launch:
    symbol: str
    unit: TranslationUnit
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int
    args: tuple[Argument, ...]
    constants: dict[str, Array] = field(default_factory=dict, metadata=_OPTIONAL)  # by `__constant__` variable


@dataclass(frozen=True)
class Call:
    function: Function
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Plan:
    kernel: str
    problem: Problem
    params: dict[str, Value]
    on_host: bool = False
    workspace: tuple[Array, ...] = ()
    steps: tuple[Launch | Call, ...] = ()
    peak: tuple[str, float] = ("", 1)
    skip: str = ""
    ran: str = field(default="", metadata=_OPTIONAL)  # the kernel that `choose` named, whose steps these are
    ran_params: dict[str, Value] = field(default_factory=dict, metadata=_OPTIONAL)

    @property
    def arrays(self) -> dict[str, Array]:
        return self.problem.inputs | self.problem.outputs | {array.name: array for array in self.workspace}

    @property
    def units(self) -> list[TranslationUnit]:
        return list(dict.fromkeys(step.unit for step in self.steps if isinstance(step, Launch)))


@dataclass(frozen=True)
class Trial:
    plan: Plan
    settings: Settings
    figures: Function | None = None
    baseline: Plan | None = None
    problem_id: str = ""  # the same for trials of one problem on the same data, and for their baseline
    config: dict[str, Any] = field(default_factory=dict, compare=False)
    tools: tuple[str, ...] = field(default=(), metadata=_OPTIONAL)  # NVIDIA's, to run it under afterwards
    archive: bytes = field(default=b"", compare=False, repr=False)  # sources.zip
    stage: str = field(default="", compare=False)  # of `tune`

    @property
    def is_baseline(self) -> bool:
        return self.plan == self.baseline


@cache
def _hashed_fields(kind: type) -> list[tuple[str, bool]]:
    return [(item.name, item.metadata == _OPTIONAL) for item in fields(kind) if item.compare]


def _contents(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.model_dump()
    kind: type = type(value)
    return [getattr(value, name) for name, optional in _hashed_fields(kind) if not optional or getattr(value, name)]


def identity(*parts: object) -> str:
    """A hash of contents. Fields marked `compare=False` hold paths and labels, and stay out of it."""
    return digest_of(json.dumps(parts, default=_contents))
