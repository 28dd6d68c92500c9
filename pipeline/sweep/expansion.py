"""From the points of a sweep's grid to its distinct trials."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.spec.definition import Definition
from pipeline.spec.errors import UsageError, unknown
from pipeline.spec.files import find_function
from pipeline.spec.plan import Plan, Problem, Target, Trial, identity
from pipeline.spec.planner import make_plan
from pipeline.spec.schema import Value, validated
from pipeline.spec.settings import Settings
from pipeline.sweep.problems import Problems


@dataclass(frozen=True)
class Point:
    config: dict[str, Any]
    kernel: Definition
    baseline: Definition | None


def _params(definition: Definition, config: Mapping[str, Any]) -> dict[str, Value]:
    params: dict[str, Value] = {}
    for name, param in definition.kernel.params.items():
        if (value := config.get(name)) is None:
            continue
        examples = param.values or [param.default]
        if any(isinstance(example, str) for example in param.values):
            if value not in param.values:
                raise unknown(name, value, map(str, param.values))
        elif isinstance(value, float) and not any(isinstance(example, float) for example in examples):
            if not value.is_integer():
                raise UsageError(f"{name}={value}: {definition.name} needs a whole number, such as {examples[0]}")
            value = int(value)
        elif not isinstance(value, int | float):
            raise UsageError(f"{name}={value}: {definition.name} needs a value such as {examples[0]}")
        params[name] = value
    return params


def _trial(point: Point, definition: Definition, plan: Plan, baseline: Plan | None, problems: Problems) -> Trial:
    config, problem = point.config, plan.problem
    settings = validated(Settings, {key: config[key] for key in Settings.model_fields})
    figures = config["figures"] and find_function(str(config["figures"]), *problems.folders)
    others = {*point.kernel.keys, "cpu_size"}
    resolved = {key: value for key, value in config.items() if key not in others}
    resolved |= {"kernel": definition.kernel.model_dump(exclude_unset=True), "dtype": problem.dtype.name}
    resolved |= {"size": problem.size, **problem.options, **plan.params}
    return Trial(plan, settings, figures, baseline, resolved)


def expand(points: Iterable[Point], problems: Problems, target: Target) -> list[Trial]:
    """Trials of one problem come together, so that they share its references, and its baseline comes first."""
    groups: dict[str, dict[str, Trial]] = {}
    for point in points:
        problem = problems.make(point.kernel, point.config)
        group = groups.setdefault(identity(problem), {})
        plans = [(point.kernel, make_plan(point.kernel, problem, _params(point.kernel, point.config), target))]
        baseline = point.baseline and _baseline_plan(point, point.baseline, problem, target)
        if point.baseline and baseline:
            plans.insert(0, (point.baseline, baseline))
        for definition, plan in plans:
            trial = _trial(point, definition, plan, baseline, problems)
            group.setdefault(identity(trial), trial)
    return [trial for group in groups.values() for trial in group.values()]


def _baseline_plan(point: Point, baseline: Definition, problem: Problem, target: Target) -> Plan:
    """A baseline keeps its default parameters, whatever is swept."""
    if baseline.op != point.kernel.op:
        raise UsageError(
            f"baseline={baseline.name} computes {baseline.op.name}, and {point.kernel.name} computes "
            f"{point.kernel.op.name}. Choose a baseline of the same operation."
        )
    return make_plan(baseline, problem, {}, target)
