"""Evaluates a YAML's steps into the launches, launchers and calls of a plan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pipeline.errors import Skip
from pipeline.planning.definition import Definition
from pipeline.schema import keys
from pipeline.schema.dtypes import BOOL, Array, DType, Scalar
from pipeline.schema.expressions import Scope
from pipeline.schema.plan import (
    Argument,
    Call,
    FromWorker,
    Launch,
    Launcher,
    Parameter,
    Problem,
    Step,
    TensorMap,
    TranslationUnit,
)

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_CLUSTER = (16, 16, 16)
_MOST_MAP_DIMENSIONS = 5


def tensor_map(scope: Scope, spec: keys.TensorMapKeys) -> TensorMap | None:
    whole = scope.evaluate(spec.of)
    if whole is None:
        return None
    if not isinstance(whole, Array) or not whole.name:
        raise scope.mistake(spec.of, "must name an array")
    shape, size = scope.integers(spec.shape) or whole.shape, whole.dtype.size
    box, swizzle = scope.integers(spec.box), scope.integer(spec.swizzle)
    strides = scope.integers(spec.strides) or tuple(math.prod(shape[rank:]) for rank in range(1, len(shape)))
    if len(shape) > _MOST_MAP_DIMENSIONS:
        raise scope.mistake(spec.of, f"has {len(shape)} dimensions, and TMA takes 5. Merge some with `shape`.")
    if len(box) != len(shape):
        raise scope.mistake(spec.of, f"must name an array with one extent for each number in the box {box}")
    if len(strides) != len(shape) - 1:
        raise scope.mistake(spec.strides, f"must give a stride for each but the last dimension of {shape}")
    if swizzle not in (0, 32, 64, 128):
        raise scope.mistake(spec.swizzle, "must be a swizzle of 0, 32, 64 or 128 bytes")
    last = sum((extent - 1) * stride for extent, stride in zip(shape, (*strides, 1), strict=True))
    if min(*shape, *strides, 1) < 1 or last >= whole.count:
        raise Skip(f"a tensor map of {shape} with strides {strides} does not lie within {whole.name}")
    for row in (whole.offset, *(stride * size for stride in strides)):
        if row % 16:
            raise Skip(f"TMA needs rows of a multiple of 16 bytes, and those of {whole.name} have {row}")
    box_row = box[-1] * size
    if not all(1 <= extent <= 256 for extent in box) or box_row % 16 or (swizzle and box_row > swizzle):
        raise Skip(f"TMA cannot move a box of {box} {whole.dtype} with swizzle {swizzle}")
    viewed = Array(whole.dtype, shape, whole.name, whole.offset)
    return TensorMap(viewed, box, swizzle, tuple(stride * size for stride in strides))


def cpp_value(value: object) -> DType | str:
    """A template's argument or a macro's value."""
    if isinstance(value, Scalar):
        value = bool(value.value) if value.dtype is BOOL else value.value
    if isinstance(value, DType):
        return value
    return str(value).lower() if isinstance(value, bool) else str(value)


_parameter = lru_cache(4096)(Parameter)  # thousands of trials have the same few


def parameter_for(argument: Argument, is_written: bool = False) -> Parameter:
    match argument:
        case Array(dtype=dtype, name=name):
            return _parameter("output" if is_written else "input", dtype, name)
        case Scalar(dtype, value):
            return _parameter("scalar", dtype, count=len(value) if isinstance(value, tuple) else 1)
        case TensorMap():
            return _parameter("tensor map")
    return _parameter("null" if argument is None else "stream")


def _split_flags(flags: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The folders of -I, however that is spelled, and the other flags."""
    folders, others, words = [], [], iter(flags)
    for word in words:
        if word in ("-I", "-isystem", "--include-path"):
            folders.append(next(words, "."))
        elif word.startswith(("-I", "--include-path=")):
            folders.append(word.removeprefix("--include-path").removeprefix("-I").removeprefix("="))
        else:
            others.append(word)
    return tuple(folders), tuple(others)


@dataclass
class StepPlanner:
    """Plans one kernel's steps in order, and remembers which arrays they have met."""

    definition: Definition
    problem: Problem
    scope: Scope
    arch: str
    compiler: str
    unwritten: set[str]  # outputs and workspace, whose first user must be able to write them
    unmentioned_options: tuple[str, ...]  # set, but named in no expression
    steps: list[Step] = field(default_factory=list)

    def add(self, step: keys.Step) -> None:
        if not self.scope.evaluate(step.when):
            return
        planned: Step
        if step.call:
            planned = self._call(step, step.call)
        elif step.launcher:
            args = self._args(step)
            planned = Launcher(self._unit(step, args, {}), args)
        else:
            planned = self._launch(step)
        arrays = [arg.array if isinstance(arg, TensorMap) else arg for arg in planned.args]
        names = {array.name for array in arrays if isinstance(array, Array)}
        for earlier in self.steps:
            if isinstance(earlier, Call) and (clash := names & {array.name for array in earlier.returns}):
                raise self.scope.mistake(
                    step.args, f"uses {min(clash)}, which a call returns. Pass it in that call's args."
                )
        self.unwritten -= names
        self.steps.append(planned)

    def _call(self, step: keys.Step, reference: Any) -> Call:
        scope, outputs = self.scope, self.definition.op.outputs
        for name in step.returns:
            if name not in outputs:
                raise scope.mistake(f"returns: {name}", f"names no output. Choose from: {', '.join(outputs)}")
        returns = tuple(self.problem.outputs[name] for name in step.returns if name in self.problem.outputs)
        function = self.definition.step_function(reference)
        version = self.definition.sources.version_of(step.arrays) if step.arrays else ""
        if not step.asks_by_name:
            return Call(function, scope.items_of(step.args), {}, step.arrays, version, returns)
        kernel, op = self.definition.kernel, self.definition.op
        written = [name for name in outputs if name not in step.returns]
        names = ("T", "stream", *self.definition.keys, *op.inputs, *written, *kernel.workspace, *kernel.let)
        offered = {name: scope[name] for name in names}
        return Call(function, (), offered, step.arrays, version, returns, self.unmentioned_options)

    def _args(self, step: keys.Step) -> tuple[Argument, ...]:
        args = [BOOL(value) if isinstance(value, bool) else value for value in self.scope.items_of(step.args)]
        for position, argument in enumerate(args, 1):
            if argument == FromWorker("stream") and step.launch:
                raise self.scope.mistake(
                    step.args, "passes the stream to a kernel. For a host function, use `launcher`."
                )
            if not (isinstance(argument, Array | Scalar | TensorMap | None) or argument == FromWorker("stream")):
                raise self.scope.mistake(
                    step.args,
                    f"gives argument {position} no type. Write it like int32(n) or fp32(alpha). "
                    "A struct is built by a `launcher`.",
                )
            if isinstance(argument, Array) and not argument.name:
                raise self.scope.mistake(step.args, f"gives argument {position} no memory. Declare it in `workspace`.")
        return tuple(args)

    def _unit(self, step: keys.Step, args: Sequence[Argument], constants: dict[str, Array]) -> TranslationUnit:
        scope = self.scope
        defines = {name: scope.evaluate(text) for name, text in step.defines.items()}
        include_dirs, flags = _split_flags(step.flags)
        return TranslationUnit(
            code=self.definition.step_source(step),
            compiler="host" if self.arch == "cpu" else self.compiler,
            arch=self.arch,
            signature=tuple(parameter_for(arg, getattr(arg, "name", "") in self.unwritten) for arg in args),
            template=tuple(map(cpp_value, scope.items_of(step.template))),
            defines=tuple((name, cpp_value(value)) for name, value in defines.items() if value is not None),
            constants=tuple((name, Parameter("input", a.dtype, a.name, a.count)) for name, a in constants.items()),
            flags=flags,
            include_dirs=include_dirs,
            is_launcher=bool(step.launcher),
            link=tuple(step.link),
            setup=step.setup,
            folder=self.definition.path.parent,
        )

    def _dimensions(self, kind: str, text: str, limits: tuple[int, ...]) -> tuple[int, ...]:
        extents = self.scope.integers(text)
        if len(extents) > 3:
            raise self.scope.mistake(text, f"gives a {kind} of {len(extents)} dimensions; the most is 3")
        if not all(1 <= extent <= limit for extent, limit in zip(extents, limits, strict=False)):
            raise Skip(f"a {kind} of {extents} is outside the limits, from 1 to {limits}")
        return (*extents, 1, 1)[:3]

    def _cluster(self, step: keys.Step, grid: tuple[int, ...]) -> tuple[int, ...]:
        cluster = self._dimensions("cluster", step.cluster, MAX_CLUSTER) if step.cluster else ()
        if math.prod(cluster) == 1:
            return ()
        if self.scope["capability"] < 90:
            raise Skip("launches clusters, which need sm_90 or later")
        if any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
            raise Skip(f"a grid of {grid} is no whole number of clusters of {cluster}")
        return cluster

    def _launch(self, step: keys.Step) -> Launch:
        scope, problem = self.scope, self.problem
        threads = math.prod(scope.integers(step.block))
        if threads > MAX_THREADS:
            raise Skip(f"a block of {threads} threads exceeds the limit of {MAX_THREADS}")
        block, grid = self._dimensions("block", step.block, MAX_BLOCK), self._dimensions("grid", step.grid, MAX_GRID)
        shared = scope.integer(step.shared)
        if not 0 <= shared <= scope["max_shared"]:
            raise Skip(f"needs {shared} bytes of shared memory, and the limit is {scope['max_shared']}")
        args = self._args(step)
        constants = {name: scope.evaluate(text) for name, text in step.constants.items()}
        for name, array in constants.items():
            if array not in problem.inputs.values() or array.name in problem.outputs:
                complaint = f"cannot fill the constant {name}. Name an input that is only read."
                raise scope.mistake(step.constants[name], complaint)
        # A first step would overlap whatever came before the run, which may be the kernel that empties the cache.
        dependent = bool(self.steps and scope["capability"] >= 90 and scope.evaluate(step.dependent))
        cooperative, cluster = bool(scope.evaluate(step.cooperative)), self._cluster(step, grid)
        unit = self._unit(step, args, constants)
        return Launch(unit, grid, block, shared, args, constants, cooperative, cluster, dependent)
