"""Turns a kernel's definition and a problem into a plan, or into the reason why it cannot run."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.code.files import Function, find_function, find_source
from pipeline.code.functions import load, parameters
from pipeline.code.snapshot import headers_in
from pipeline.compilers.stub import translation_unit
from pipeline.errors import Skip, UsageError
from pipeline.planning.definition import TARGET_NAMES, WORKER_NAMES, Definition
from pipeline.schema import keys as schema
from pipeline.schema.dtypes import Array, DType, Scalar
from pipeline.schema.expressions import Scope
from pipeline.schema.plan import Call, FromWorker, Launch, Plan, Problem, Target, TensorMap, TranslationUnit

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)


def declared_arrays(scope: Scope, declarations: Mapping[str, str]) -> dict[str, Array]:
    """An array whose expression gives None does not exist in this trial."""
    arrays = {}
    for name, text in declarations.items():
        if isinstance(array := scope.evaluate(text), Array):
            arrays[name] = replace(array, name=name)
        elif array is not None:
            raise scope.mistake(text, "is not an array. Write it like T[m, n].")
    return arrays


def make_plan(definition: Definition, problem: Problem, params: Mapping[str, schema.Value], target: Target) -> Plan:
    kernel = definition.kernel
    scope = _scope(definition, problem, params, target)
    plan = Plan(definition.name, problem, dict(params), on_host=kernel.arch == "host")
    try:
        arch = _architecture(kernel.arch, target)
        _check_support(definition, problem)
        if kernel.choose and (choice := _ask(find_function(kernel.choose, definition.path.parent), scope, params)):
            return _delegate(plan, definition, choice, target)
        for rule in filter(None, (kernel.defaults, kernel.derive)):
            scope.update(_named_values(find_function(rule, definition.path.parent), scope, params) | dict(params))
        plan = replace(plan, params={name: scope[name] for name in kernel.params})
        for condition in kernel.require:
            if not scope.evaluate(condition):
                raise Skip(f"requires {scope.explain(condition)}")
        workspace = declared_arrays(scope, kernel.workspace)
        scope.update(dict.fromkeys(kernel.workspace) | workspace)
        scope.update({name: _tensor_map(scope, spec) for name, spec in kernel.tensor_maps.items()})
        unwritten = {*workspace, *problem.outputs} - {*problem.inputs}
        steps: list[Launch | Call] = []
        for step in kernel.steps:
            if not scope.evaluate(step.when):
                continue
            if step.call:
                steps.append(Call(find_function(step.call, definition.path.parent), scope.items_of(step.args)))
            else:
                steps.append(_launch(scope, step, definition.path.parent, arch, unwritten, problem))
            arrays = [arg.array if isinstance(arg, TensorMap) else arg for arg in steps[-1].args]
            unwritten -= {array.name for array in arrays if isinstance(array, Array)}
        return replace(plan, workspace=tuple(workspace.values()), steps=tuple(steps), peak=_peak(scope, kernel.peak))
    except Skip as reason:
        return replace(plan, skip=str(reason))


def _architecture(needed: str | None, target: Target) -> str:
    """`sm_80` means that or later; `sm_90a` means exactly that."""
    own = f"sm_{target.capability}" if target.is_gpu else "cpu"
    if needed is None:
        return own
    if needed == "host":
        return "cpu"
    if not target.is_gpu:
        raise Skip(f"needs a GPU ({needed}): the CPU device runs neither PTX nor GPU libraries")
    if needed.endswith("a"):
        if needed != f"{own}a":
            raise Skip(f"needs {needed}, and this GPU is {own}")
        return needed
    if target.capability < int(needed.removeprefix("sm_")):
        raise Skip(f"needs {needed} or later, and this GPU is {own}")
    return own


def _mentioned(definition: Definition) -> set[str]:
    """The names that the kernel's expressions use or `derive` asks for. With no steps, the chosen kernel decides."""
    kernel = definition.kernel
    if not kernel.steps:
        return {*kernel.op.options}
    derived = parameters(load(find_function(kernel.derive, definition.path.parent))) if kernel.derive else ()
    return {*definition.mentioned, *derived}


def _check_support(definition: Definition, problem: Problem) -> None:
    if problem.dtype not in definition.dtypes:
        raise Skip(f"has no {problem.dtype}, only {', '.join(map(str, definition.dtypes))}")
    for option, values in definition.op.options.items():
        if problem.options[option] != values[0] and option not in _mentioned(definition):
            raise Skip(f"does not support {option}={problem.options[option]}")


def _scope(definition: Definition, problem: Problem, params: Mapping[str, schema.Value], target: Target) -> Scope:
    """The kernel's own names, in front of its operation's and the device's."""
    kernel = definition.kernel
    values = {
        "T": problem.dtype,
        **{name: getattr(target, name) for name in TARGET_NAMES},
        **{name: FromWorker(name) for name in WORKER_NAMES},
        **dict.fromkeys(kernel.op.inputs | kernel.op.outputs),
        **(problem.arguments | problem.inputs | problem.outputs),
    }
    defaults = {name: param.expression for name, param in kernel.params.items()}
    return Scope(definition.path, params, kernel.let | defaults, Scope(definition.op_path, values, kernel.op.let))


def _ask(rule: Function, scope: Scope, given: Mapping[str, schema.Value]) -> Any:
    """Calls a `defaults`, `derive` or `choose` function. It may ask for any name, and for the `given` parameters."""
    try:
        function = load(rule)
        return function(**{name: dict(given) if name == "given" else scope[name] for name in parameters(function)})
    except (Skip, UsageError):
        raise
    except Exception as error:
        raise UsageError(f"{rule.path}: {rule.symbol}() failed with {error!r}. Mend the function.") from None


def _named_values(rule: Function, scope: Scope, given: Mapping[str, schema.Value]) -> dict[str, Any]:
    answer = _ask(rule, scope, given)
    if not (isinstance(answer, Mapping) or hasattr(answer, "_asdict")):
        raise UsageError(f"{rule.path}: {rule.symbol}() gave {answer!r}. Return a dict or a NamedTuple.")
    return dict(answer) if isinstance(answer, Mapping) else answer._asdict()


def _delegate(plan: Plan, definition: Definition, choice: Any, target: Target) -> Plan:
    """The plan of the kernel that `choose` named, under the name that was asked for."""
    name, params = (choice, {}) if isinstance(choice, str) else choice
    chosen = make_plan(definition.find_kernel(name), plan.problem, params, target)
    ran, ran_params = (chosen.ran, chosen.ran_params) if chosen.ran else (chosen.kernel, chosen.params)
    skip = chosen.skip and f"chose {name}, which {chosen.skip}"
    return replace(chosen, kernel=plan.kernel, params=plan.params, ran=ran, ran_params=ran_params, skip=skip)


def _peak(scope: Scope, text: str) -> tuple[str, float]:
    match scope.items_of(text):
        case DType(name), int(cost) | float(cost) if cost > 0:
            return name, cost
    raise scope.mistake(text, "must be a type and a number, like `fp16, 3`")


def _tensor_map(scope: Scope, spec: schema.TensorMapKeys) -> TensorMap | None:
    if (array := scope.evaluate(spec.of)) is None:
        return None
    box, swizzle = scope.integers(spec.box), scope.integer(spec.swizzle)
    if not isinstance(array, Array) or not array.name or len(box) != len(array.shape):
        raise scope.mistake(spec.of, f"must name an array with one extent for each number in the box {box}")
    if swizzle not in (0, 32, 64, 128):
        raise scope.mistake(spec.swizzle, "must be a swizzle of 0, 32, 64 or 128 bytes")
    row, box_row = array.shape[-1] * array.dtype.size, box[-1] * array.dtype.size
    if len(box) > 1 and row % 16:
        raise Skip(f"TMA needs rows of a multiple of 16 bytes, and those of {array.name} have {row}")
    if not all(1 <= extent <= 256 for extent in box) or box_row % 16 or (swizzle and box_row > swizzle):
        raise Skip(f"TMA cannot move a box of {box} {array.dtype} with swizzle {swizzle}")
    return TensorMap(array, box, swizzle)


def _dimensions(scope: Scope, kind: str, text: str, limits: tuple[int, ...]) -> tuple[int, ...]:
    extents = scope.integers(text)
    if len(extents) > 3:
        raise scope.mistake(text, f"gives a {kind} of {len(extents)} dimensions; the most is 3")
    if not all(1 <= extent <= limit for extent, limit in zip(extents, limits, strict=False)):
        raise Skip(f"a {kind} of {extents} is outside the limits, from 1 to {limits}")
    return (*extents, 1, 1)[:3]


def _launch(scope: Scope, step: schema.Step, folder: Path, arch: str, unwritten: set[str], problem: Problem) -> Launch:
    if (threads := math.prod(scope.integers(step.block))) > MAX_THREADS:
        raise Skip(f"a block of {threads} threads exceeds the limit of {MAX_THREADS}")
    block, grid = _dimensions(scope, "block", step.block, MAX_BLOCK), _dimensions(scope, "grid", step.grid, MAX_GRID)
    shared = scope.integer(step.shared)
    if not 0 <= shared <= scope["max_shared"]:
        raise Skip(f"needs {shared} bytes of shared memory, and the limit is {scope['max_shared']}")
    args = scope.items_of(step.args)
    for position, argument in enumerate(args, 1):
        if not isinstance(argument, Array | Scalar | TensorMap | None):
            raise scope.mistake(step.args, f"gives argument {position} no type. Write it like int32(n) or fp32(alpha).")
    source, symbol = find_source(str(step.launch), folder)
    defines = {name: scope.evaluate(text) for name, text in step.defines.items()}
    constants = {name: scope.evaluate(text) for name, text in step.constants.items()}
    for name, array in constants.items():
        if array not in problem.inputs.values() or array.name in problem.outputs:
            raise scope.mistake(
                step.constants[name], f"cannot fill the constant {name}. Name an input that is only read."
            )
    include_dirs = tuple(headers_in(folder / flag[2:]) for flag in step.flags if flag.startswith("-I"))
    own = {name for headers in include_dirs for name in headers.files}
    text = translation_unit(source, symbol, scope.items_of(step.template), args, defines, unwritten, constants, own)
    text += "".join(f"// headers {headers.digest}\n" for headers in include_dirs)
    flags = tuple(flag for flag in step.flags if not flag.startswith("-I"))
    unit = TranslationUnit(sys.intern(text), arch, flags, include_dirs)  # thousands of trials may share it
    return Launch(symbol, unit, grid, block, shared, args, constants)
