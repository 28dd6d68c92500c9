"""From the points of a sweep's grid to its distinct trials."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
        examples: Sequence[object] = param.values or [param.default]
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


def _trials(point: Point, problems: Problems, target: Target) -> Iterator[Trial]:
    """The point's baseline, if it has one, and then its kernel."""
    config, problem = point.config, problems.make(point.kernel, point.config)
    settings = validated(Settings, {key: config[key] for key in Settings.model_fields})
    figures = config["figures"] and find_function(str(config["figures"]), *problems.folders)
    contest = identity(problem.op, problem.dtype, problem.arguments, problem.sources, problem.seed)
    plans = [(point.kernel, make_plan(point.kernel, problem, _params(point.kernel, config), target))]
    if point.baseline:
        plans.insert(0, (point.baseline, _baseline_plan(point, point.baseline, problem, problems, target)))
    baseline = plans[0][1] if point.baseline else None
    general = {key: value for key, value in config.items() if key not in (*point.kernel.keys, "cpu_size")}
    for definition, plan in plans:
        resolved = general | {"kernel": definition.kernel.model_dump(exclude_unset=True), "dtype": problem.dtype.name}
        resolved |= {"size": problem.size, **problem.options, **plan.params}
        yield Trial(plan, settings, figures if plan.problem.op == problem.op else None, baseline, contest, resolved)


def _baseline_plan(point: Point, baseline: Definition, problem: Problem, problems: Problems, target: Target) -> Plan:
    """A baseline keeps its default parameters. It may compute something else from the same arrays, as a copy does."""
    ours, theirs = point.kernel.op, baseline.op
    if (ours.inputs, ours.outputs, [*ours.sizes]) != (theirs.inputs, theirs.outputs, [*theirs.sizes]):
        raise UsageError(
            f"baseline={baseline.name} computes {theirs.name}, and {point.kernel.name} computes {ours.name}. "
            "Choose a baseline with the same inputs and outputs."
        )
    if theirs != ours:
        same = {"dtype": problem.dtype.name, **problem.sizes}
        problem = problems.make(baseline, point.config | same)
    return make_plan(baseline, problem, {}, target)


def expand(points: Iterable[Point], problems: Problems, target: Target) -> list[Trial]:
    """Trials of one problem come together, so that they share its references."""
    contests: dict[str, dict[str, Trial]] = {}
    for point in points:
        for trial in _trials(point, problems, target):
            contests.setdefault(trial.contest, {}).setdefault(identity(trial), trial)
    return [trial for contest in contests.values() for trial in contest.values()]
