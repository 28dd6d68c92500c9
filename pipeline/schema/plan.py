"""A concrete plan: all that a worker needs to run one trial, with no expression left in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pipeline.code.identity import LOCATION, HashedOnce
from pipeline.code.snapshot import Snapshot, merged
from pipeline.code.sources import Code, Function
from pipeline.schema.dtypes import Array, DType, Scalar
from pipeline.schema.keys import Tolerance, Value
from pipeline.schema.settings import Settings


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
    l2_bytes: int = 0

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
class Problem(HashedOnce):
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
    states_bytes: bool = False  # otherwise `bytes` is a guess: all of every input and output
    tolerances: dict[str, Tolerance] = field(default_factory=dict)  # by output, in place of its bound
    accept: Function | None = None
    name: str = field(default="", compare=False)  # the shape's, from a table of shapes

    @property
    def size(self) -> str:
        return "x".join(map(str, self.sizes.values()))

    @property
    def arguments(self) -> dict[str, Any]:
        """What references, generators and figures may ask for by name."""
        return {**self.sizes, **self.options}

    @property
    def functions(self) -> list[Function]:
        generators = [source for sources in (self.sources, *self.probes.values()) for source in sources.values()]
        return [each for each in (self.reference, self.accept, *generators) if isinstance(each, Function)]


@dataclass(frozen=True)
class TensorMap:
    array: Array  # with the shape that the map gives it
    box: tuple[int, ...]
    swizzle: int
    strides: tuple[int, ...]  # in bytes, of all but the last dimension


@dataclass(frozen=True)
class FromWorker:
    """An argument that exists only once there is a device: `stream` or `device`."""

    name: str


Argument = Array | Scalar | TensorMap | FromWorker | None


@dataclass(frozen=True)
class Parameter:
    """What the YAML gives one parameter of a C++ function, for the compiler to check. No size is part of it."""

    kind: Literal["scalar", "input", "output", "null", "tensor map", "stream"]
    dtype: DType | None = None
    name: str = ""
    count: int = 1  # the elements of a vector scalar, or of a constant


@dataclass(frozen=True)
class TranslationUnit(HashedOnce):
    """All that one compilation depends on, beside the compiler and the files that it finds."""

    code: Code
    compiler: str  # a key of `compilers.build.COMPILERS`
    arch: str  # "cpu" for emulation
    signature: tuple[Parameter, ...] | None  # None for the device's own kernels, which are found by name
    template: tuple[DType | str, ...] = ()
    defines: tuple[tuple[str, DType | str], ...] = ()
    constants: tuple[tuple[str, Parameter], ...] = ()
    flags: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()  # as the YAML spells them
    is_launcher: bool = False
    link: tuple[str, ...] = ()
    setup: str = ""
    folder: Path = field(default=Path(), metadata=LOCATION)  # the YAML's, which relative paths start from


@dataclass(frozen=True)
class Launch:
    unit: TranslationUnit
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int
    args: tuple[Argument, ...]
    constants: dict[str, Array] = field(default_factory=dict)  # by `__constant__` variable
    cooperative: bool = False
    cluster: tuple[int, ...] = ()
    dependent: bool = False  # it may start before the step before it ends, and waits with griddepcontrol


@dataclass(frozen=True)
class Launcher:
    """A C++ function that launches whatever it likes."""

    unit: TranslationUnit
    args: tuple[Argument, ...]


@dataclass(frozen=True)
class Call:
    function: Function
    args: tuple[Any, ...]
    offered: dict[str, Any] = field(default_factory=dict)  # in place of `args`, what it may ask for by name
    arrays: str | None = None  # the library whose tensors it takes
    arrays_version: str = ""
    returns: tuple[Array, ...] = ()
    must_ask_for: tuple[str, ...] = ()  # options that it would otherwise ignore


Step = Launch | Launcher | Call


@dataclass(frozen=True)
class Plan:
    kernel: str
    problem: Problem
    params: dict[str, Value]
    on_host: bool = False
    workspace: tuple[Array, ...] = ()
    steps: tuple[Step, ...] = ()
    peak: tuple[str, float] = ("", 1)
    skip: str = ""
    ran: str = ""  # the kernel that `choose` named, whose steps these are
    ran_params: dict[str, Value] = field(default_factory=dict)
    choices: tuple[str, ...] = field(default=(), compare=False)  # the names that led to it, as `choose` gave them
    initial: dict[str, Scalar] = field(default_factory=dict)  # by array: its value before every run

    @property
    def arrays(self) -> dict[str, Array]:
        return self.problem.inputs | self.problem.outputs | {array.name: array for array in self.workspace}

    @property
    def units(self) -> list[TranslationUnit]:
        return list(dict.fromkeys(step.unit for step in self.steps if not isinstance(step, Call)))

    @property
    def calls(self) -> list[Call]:
        return [step for step in self.steps if isinstance(step, Call)]

    @property
    def runs_host_code(self) -> bool:
        """Whether a step may do more than queue one kernel: wait, use other streams, or remember between trials."""
        return not all(isinstance(step, Launch) for step in self.steps)


@dataclass(frozen=True)
class Trial(HashedOnce):
    plan: Plan
    settings: Settings
    figures: Function | None = None
    baseline: Plan | None = None
    problem_id: str = ""  # the same for trials of one problem on the same data, and for their baseline
    tools: tuple[str, ...] = ()  # NVIDIA's, to run it under afterwards
    is_timed: bool = True
    objective: str = "time"  # what it is ranked by: time or energy
    compiler: str = ""  # the one that the sweep asked for; none on the CPU device
    stage: str = ""  # of `tune`
    config: dict[str, Any] = field(default_factory=dict, compare=False)  # config.yaml
    archive: bytes = field(default=b"", compare=False, repr=False)  # sources.zip, as far as planning knows it
    given: tuple[str, ...] = field(default=(), compare=False)  # the parameters that the sweep set

    @property
    def is_baseline(self) -> bool:
        return self.plan == self.baseline

    @property
    def plans(self) -> list[Plan]:
        """Its own, and then its baseline's if that is another that can run."""
        has_peer = self.baseline and not self.baseline.skip and not self.is_baseline
        return [self.plan, self.baseline] if self.baseline and has_peer else [self.plan]

    def code(self) -> Iterator[Code]:
        """Everything that running it compiles or imports, as far as planning knows."""
        for plan in self.plans:
            yield from (unit.code for unit in plan.units)
            yield from (call.function for call in plan.calls)
            yield from plan.problem.functions
        if self.figures:
            yield self.figures

    @property
    def origins(self) -> list[Path]:
        """The folders from which further files are found."""
        folders = [unit.folder for plan in self.plans for unit in plan.units]
        return list(dict.fromkeys([*folders, *(code.path.parent.absolute() for code in self.code())]))

    @property
    def overlay(self) -> Snapshot:
        return merged(code.overlay for code in self.code())
