"""Turns a kernel's definition and a problem into a plan, or into the reason why it cannot run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.code.functions import load, namespace_of, parameters, run_in
from pipeline.code.identity import identity
from pipeline.code.sources import Function
from pipeline.errors import Skip, UsageError
from pipeline.planning.definition import TARGET_NAMES, WORKER_NAMES, Definition
from pipeline.planning.shapes import arrays_of, declared_arrays
from pipeline.planning.steps import StepPlanner, tensor_map
from pipeline.schema.dtypes import DTYPES, Array, DType, Scalar
from pipeline.schema.expressions import Scope
from pipeline.schema.keys import Value
from pipeline.schema.plan import FromWorker, Plan, Problem, Target
from pipeline.system.deadline import Overdue

Params = Mapping[str, Value]
_MOST_CHOICES = 8  # in a row, each by the kernel that the one before it chose
RULE_S, RULE_IMPORT_S = 20, 60  # the file may import a large library from a slow disk


def make_plan(
    definition: Definition, problem: Problem, params: Params, target: Target, compiler: str = "nvcc", depth: int = 0
) -> Plan:
    kernel = definition.kernel
    scope = _scope(definition, problem, params, target)
    plan = Plan(definition.name, problem, dict(params), on_host=kernel.arch == "host")
    try:
        arch = _architecture(kernel.arch, target)
        unmentioned = _check_support(definition, problem)
        if kernel.choose and (choice := _ask(definition.rule(kernel.choose), scope, params)):
            name, own = _checked_choice(definition, choice, depth)
            return _delegate(
                plan, name, make_plan(definition.find_kernel(name), problem, own, target, compiler, depth + 1)
            )
        if not kernel.steps:
            raise Skip("chose no kernel for this problem")
        _derive(definition, scope, params)
        plan = replace(plan, params={name: _as_value(definition, name, scope[name]) for name in kernel.params})
        for condition in kernel.require:
            if not scope.evaluate(condition):
                raise Skip(f"requires {scope.explain(condition)}")
        workspace = declared_arrays(scope, kernel.workspace)
        scope.update(dict.fromkeys(kernel.workspace) | workspace)
        scope.update({name: tensor_map(scope, spec) for name, spec in kernel.tensor_maps.items()})
        written = {name: array for name, array in (workspace | problem.outputs).items() if name not in problem.inputs}
        steps = StepPlanner(definition, problem, scope, arch, compiler, set(written), unmentioned)
        for step in kernel.steps:
            steps.add(step)
        return replace(
            plan,
            workspace=tuple(workspace.values()),
            steps=tuple(steps.steps),
            peak=_peak(scope, kernel.peak),
            initial=_initial_values(definition, scope, written),
        )
    except Skip as reason:
        return replace(plan, skip=str(reason))


def requirements(definition: Definition, problem: Problem, params: Params, target: Target) -> tuple[list[str], Scope]:
    """The conditions of `require` that can be judged from the parameters alone, and the scope to judge them in.

    Raises Skip if no choice of the other parameters could make the kernel run.
    """
    kernel, scope = definition.kernel, _scope(definition, problem, params, target)
    _architecture(kernel.arch, target)
    _check_support(definition, problem)
    if not (kernel.defaults or kernel.derive):
        return list(kernel.require), scope
    # Only a plan knows what the rules give, and they may shadow any name. One call shows which names those are.
    try:
        derived = _derive(definition, _scope(definition, problem, params, target), params)
    except Skip:
        derived = set(kernel.params)
    derived -= {name for name, param in kernel.params.items() if param.values or name in params}
    return [condition for condition in kernel.require if not scope.depends_on(condition, derived)], scope


def _architecture(needed: str | None, target: Target) -> str:
    """The architecture to compile for.

    In a YAML, `sm_80` means that or later, `sm_90a` exactly that, and `sm_100f` that or a later sm_10x.
    """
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
    if needed.endswith("f"):
        first = int(needed[3:-1])
        if target.capability < first or target.capability // 10 != first // 10:
            raise Skip(f"needs a GPU of the family {needed}, and this GPU is {own}")
        return needed
    if target.capability < int(needed.removeprefix("sm_")):
        raise Skip(f"needs {needed} or later, and this GPU is {own}")
    return own


def _check_support(definition: Definition, problem: Problem) -> tuple[str, ...]:
    """Skips a kernel that lacks the dtype, or would ignore an option.

    Returns the options that a `call` has yet to ask for. Only the worker imports it, and so sees its parameters.
    """
    kernel = definition.kernel
    if problem.dtype not in definition.dtypes:
        raise Skip(f"has no {problem.dtype}, only {', '.join(map(str, definition.dtypes))}")
    changed = [name for name, values in kernel.op.options.items() if problem.options[name] != values[0]]
    if not (changed and kernel.steps):  # with no steps, the chosen kernel decides
        return ()
    derived = parameters(_loaded(definition.rule(kernel.derive))) if kernel.derive else ()
    ignored = [name for name in changed if name not in (*definition.mentioned, *derived)]
    ignored = [name for name in ignored if not _only_nulls_inputs(definition, problem, name)]
    if ignored and not any(step.asks_by_name for step in kernel.steps):
        raise Skip(f"does not support {ignored[0]}={problem.options[ignored[0]]}")
    return tuple(ignored)


def _only_nulls_inputs(definition: Definition, problem: Problem, option: str) -> bool:
    """Whether all that the option changes is which read-only inputs are null pointers, which the kernel can see."""
    usual = problem.arguments | {option: definition.op.options[option][0]}
    inputs, outputs = arrays_of(definition, problem.dtype, usual)
    optional = inputs.keys() ^ problem.inputs.keys()
    if outputs != problem.outputs or any(inputs[name] != problem.inputs[name] for name in inputs.keys() - optional):
        return False
    is_passed = optional <= definition.mentioned or any(step.asks_by_name for step in definition.kernel.steps)
    return bool(optional) and is_passed and not optional & outputs.keys()


def _as_value(definition: Definition, name: str, value: Any) -> Any:
    """A parameter's value as it is stored. A rule may have given any object."""
    if isinstance(value, DType):
        return value.name
    if not isinstance(value, Value):
        try:
            identity(value)
        except TypeError:
            raise UsageError(
                f"{definition.path}: the parameter {name} cannot be {value!r}. Give it a number, a text or a type."
            ) from None
    return value


def _without_numpy(value: Any) -> Any:
    """NumPy's scalars as Python's own, which expressions compute with and results store."""
    if isinstance(value, np.generic):
        return value.item()
    return type(value)(map(_without_numpy, value)) if type(value) in (tuple, list) else value


def _with_types(params: Params) -> dict[str, Any]:
    """A parameter may be a type, such as the accumulator's."""
    return {name: DTYPES.get(value, value) if isinstance(value, str) else value for name, value in params.items()}


def _scope(definition: Definition, problem: Problem, params: Params, target: Target) -> Scope:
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
    of_operation = Scope(definition.op_path, values, kernel.op.let)
    return Scope(definition.path, _with_types(params), kernel.let | defaults, of_operation)


def _loaded(rule: Function) -> Any:
    try:
        return load(rule, RULE_IMPORT_S)
    except Overdue:
        raise UsageError(f"{rule.path}: importing it took over {RULE_IMPORT_S} s, the limit. Mend the file.") from None
    except (Skip, UsageError):
        raise
    except Exception as error:
        raise UsageError(f"{rule.path}: importing it failed with {error!r}. Mend the file.") from None


def _ask(rule: Function, scope: Scope, given: Params) -> Any:
    """Calls a `defaults`, `derive` or `choose` function. It may ask for any name, and for the `given` parameters."""
    function = _loaded(rule)
    try:
        arguments = {name: dict(given) if name == "given" else scope[name] for name in parameters(function)}
        return run_in(namespace_of(rule), lambda: function(**arguments), RULE_S)
    except Overdue:
        limit = f"did not return within {RULE_S} s, the limit for a rule"
        raise UsageError(f"{rule.path}: {rule.symbol}() {limit}. Look for a loop or a wait that never ends.") from None
    except (Skip, UsageError):
        raise
    except Exception as error:
        raise UsageError(f"{rule.path}: {rule.symbol}() failed with {error!r}. Mend the function.") from None


def _derive(definition: Definition, scope: Scope, given: Params) -> set[str]:
    """Adds and returns the names that `defaults` and `derive` give. A parameter that the sweep has set stays."""
    names: set[str] = set()
    for rule in map(definition.rule, filter(None, (definition.kernel.defaults, definition.kernel.derive))):
        answer = _ask(rule, scope, given)
        if not (isinstance(answer, Mapping) or hasattr(answer, "_asdict")):
            raise UsageError(f"{rule.path}: {rule.symbol}() gave {answer!r}. Return a dict or a NamedTuple.")
        fields = answer if isinstance(answer, Mapping) else answer._asdict()
        values = {name: _without_numpy(value) for name, value in fields.items()}
        scope.update({**values, **_with_types(given)})
        names.update(values)
    return names


def _checked_choice(definition: Definition, choice: Any, depth: int) -> tuple[str, Params]:
    if depth == _MOST_CHOICES:
        raise UsageError(f"{definition.path}: kernels choose each other in a circle. Let one `choose` return None.")
    match choice:
        case str(name):
            return name, {}
        case str(name), dict(params):
            return name, {key: _without_numpy(value) for key, value in params.items()}
    raise UsageError(
        f"{definition.path}: `choose` gave {choice!r}. Return a kernel's name, a name and a dict, or None."
    )


def _delegate(plan: Plan, name: str, chosen: Plan) -> Plan:
    """The plan of the kernel that `choose` named, under the name that was asked for."""
    ran, ran_params = (chosen.ran, chosen.ran_params) if chosen.ran else (chosen.kernel, chosen.params)
    skip = chosen.skip and f"chose {name}, which {chosen.skip}"
    choices = (name, *chosen.choices)
    return replace(
        chosen, kernel=plan.kernel, params=plan.params, ran=ran, ran_params=ran_params, skip=skip, choices=choices
    )


def _initial_values(definition: Definition, scope: Scope, written: Mapping[str, Array]) -> dict[str, Scalar]:
    values = {}
    for name, text in definition.kernel.initial.items():
        if name in written:
            value = scope.evaluate(text)
            try:
                values[name] = Scalar(written[name].dtype, written[name].dtype.number(value))
            except (TypeError, ValueError, OverflowError):
                raise scope.mistake(
                    text, f"cannot be the initial value of {name}. Give a number of its type."
                ) from None
        elif name not in (definition.op.outputs | definition.kernel.workspace) or scope[name] is not None:
            raise scope.mistake(f"initial: {name}", "must name an output or a workspace array that is no input")
    return values


def _peak(scope: Scope, text: str) -> tuple[str, float]:
    match scope.items_of(text):
        case DType(name), int(cost) | float(cost) if cost > 0:
            return name, cost
    raise scope.mistake(text, "must be a type and a number, like `fp16, 3`")
