"""From the points of a sweep's grid to its distinct trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.code.files import find_function
from pipeline.errors import UsageError, unknown
from pipeline.planning.archive import pack
from pipeline.planning.definition import Definition
from pipeline.planning.planner import make_plan
from pipeline.planning.problems import Problems
from pipeline.schema.keys import Value, validated
from pipeline.schema.plan import Plan, Problem, Target, Trial, identity
from pipeline.schema.settings import Settings
from pipeline.system.credentials import without_password


@dataclass(frozen=True)
class Point:
    config: dict[str, Any]
    kernel: Definition
    baseline: Definition | None

    def general(self, key: str) -> Any:
        """A general key's value, unless the kernel has a key of that name."""
        return None if key in self.kernel.keys else self.config.get(key)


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


def _trial(point: Point, definition: Definition, plan: Plan, problems: Problems, **shared: Any) -> Trial:
    """`definition` is the point's kernel or its baseline."""
    config, problem = point.config, plan.problem
    own_op = problem.op == point.kernel.op.name
    figures = find_function(str(config["figures"]), *problems.folders) if config["figures"] and own_op else None
    resolved = {key: value for key, value in config.items() if key not in (*point.kernel.keys, "cpu_size")}
    resolved |= {"kernel": definition.content, "dtype": problem.dtype.name, "size": problem.size}
    resolved |= {"tracking": config["tracking"] | {"uri": without_password(config["tracking"]["uri"])}}
    if not isinstance(sanitize := point.general("sanitize") or False, bool):
        raise UsageError(f"sanitize={sanitize} is neither true nor false. Give one of those.")
    return Trial(
        plan,
        figures=figures,
        config=resolved | problem.options | plan.params,
        tools=("compute-sanitizer",) if sanitize and plan.units else (),
        archive=pack(definition, point.baseline, figures, problem, tuple(problems.folders)),
        **shared,
    )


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
    """Trials of one problem come together, after their baseline, so that they share its references."""
    groups: dict[str, dict[object, Trial]] = {}
    baselines: dict[tuple[Definition, Definition, str], Plan] = {}
    for point in points:
        problem = problems.make(point.kernel, point.config)
        problem_id = identity(problem.op, problem.dtype, problem.arguments, problem.sources, problem.seed)
        plans = [(point.kernel, make_plan(point.kernel, problem, _params(point.kernel, point.config), target))]
        if point.baseline:
            if (pairing := (point.kernel, point.baseline, problem_id)) not in baselines:
                baselines[pairing] = _baseline_plan(point, point.baseline, problem, problems, target)
            plans.insert(0, (point.baseline, baselines[pairing]))
        settings = validated(Settings, {key: point.config[key] for key in Settings.model_fields})
        shared = {"settings": settings, "baseline": plans[0][1] if point.baseline else None, "problem_id": problem_id}
        trials = groups.setdefault(problem_id, {})
        for definition, plan in plans:
            key = (
                definition,
                repr(plan.params),
                settings,
                point.baseline,
                point.config["figures"],
                repr(point.general("sanitize")),
            )
            if key not in trials:
                trials[key] = _trial(point, definition, plan, problems, **shared)
    return [trial for group in groups.values() for trial in group.values()]
