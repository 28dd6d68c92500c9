"""From the points of a sweep's grid to its distinct trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.code.identity import identity
from pipeline.errors import UsageError
from pipeline.planning.definition import Definition
from pipeline.planning.packing import Packer
from pipeline.planning.planner import make_plan, requirements
from pipeline.planning.points import Point
from pipeline.planning.problems import Problems
from pipeline.schema.expressions import Scope
from pipeline.schema.plan import Plan, Problem, Target, Trial


@dataclass(frozen=True)
class PlannedSweep:
    trials: Sequence[Trial]
    input_arrays: Mapping[str, np.ndarray]  # for the sweep's folder, by digest
    notices: Sequence[str]


class SweepPlanner:
    """Plans points for one device, all at once or one at a time."""

    def __init__(self, target: Target) -> None:
        self.target, self._problems, self._packer = target, Problems(target.is_gpu), Packer()
        self._problem_ids: dict[int, str] = {}
        self._baselines: dict[tuple[object, ...], Plan] = {}
        self._trials: dict[tuple[object, ...], Trial] = {}

    def problem(self, point: Point) -> Problem:
        return self._problems.make(point.kernel, point.problem)

    def problem_id(self, point: Point) -> str:
        problem = self.problem(point)
        if id(problem) not in self._problem_ids:  # `Problems` keeps each one alive
            parts = (problem.op, problem.dtype, problem.arguments, problem.sources, problem.seed)
            self._problem_ids[id(problem)] = identity(*parts)
        return self._problem_ids[id(problem)]

    def requirements(self, point: Point) -> tuple[list[str], Scope]:
        return requirements(point.kernel, self.problem(point), point.params, self.target)

    def plan(self, point: Point) -> Plan:
        return make_plan(point.kernel, self.problem(point), point.params, self.target, point.compiler)

    def trials(self, point: Point) -> list[Trial]:
        """The baseline's trial if there is one, and then the point's own. Equal trials are the same object."""
        if point.objective == "energy" and not self.target.is_gpu:
            raise UsageError("objective=energy needs a GPU's energy counter, and this is emulated. Set objective=time.")
        own = self.plan(point)
        if not point.baseline:
            return [self._trial(point, point.kernel, own, None)]
        peer = self._baseline_plan(point, point.baseline)
        return [self._trial(point, point.baseline, peer, peer), self._trial(point, point.kernel, own, peer)]

    def plan_all(self, points: Iterable[Point]) -> PlannedSweep:
        return joined([self.planned([trial for point in points for trial in self.trials(point)])])

    def planned(self, trials: Sequence[Trial]) -> PlannedSweep:
        """These trials, with the inputs and notices of all the problems that have been made so far."""
        return PlannedSweep(trials, dict(self._problems.arrays), list(self._problems.notices))

    def check_inputs_are_read(self, points: Sequence[Point], keys: Iterable[str]) -> None:
        if named := [key for key in keys if key.startswith("inputs.")]:
            read = {f"inputs.{name}" for point in points for name in self.problem(point).inputs}
            for key in set(named) - read:
                raise UsageError(
                    f"no trial reads {key} with these options. Set the option that reads it, or leave it out."
                )

    def _baseline_plan(self, point: Point, baseline: Definition) -> Plan:
        """A baseline may compute something else from the same arrays, as a copy does."""
        key = (point.kernel, baseline, repr(point.baseline_params), id(self.problem(point)), point.compiler)
        if key not in self._baselines:
            ours, theirs, problem = point.kernel.op, baseline.op, self.problem(point)
            if (ours.inputs, ours.outputs, [*ours.sizes]) != (theirs.inputs, theirs.outputs, [*theirs.sizes]):
                raise UsageError(
                    f"baseline={baseline.name} computes {theirs.name}, and {point.kernel.name} computes {ours.name}. "
                    "Choose a baseline with the same inputs and outputs."
                )
            if theirs != ours:
                values = (*point.problem.values, *problem.sizes.items())
                problem = self._problems.make(baseline, replace(point.problem, dtype=problem.dtype.name, values=values))
            self._baselines[key] = make_plan(baseline, problem, point.baseline_params, self.target, point.compiler)
        return self._baselines[key]

    def _trial(self, point: Point, definition: Definition, plan: Plan, baseline: Plan | None) -> Trial:
        """`definition` is the point's kernel or its baseline."""
        problem, problem_id = plan.problem, self.problem_id(point)
        figures = point.figures if problem.op == point.kernel.op.name else None
        peer = (point.baseline, repr(baseline.params)) if baseline else None
        conditions = (
            point.settings,
            peer,
            figures,
            point.sanitize,
            point.objective,
            point.compiler,
            point.problem.tolerance,
        )
        key = (definition, repr(plan.params), problem_id, *conditions)
        if key not in self._trials:
            config = {"kernel": definition.content, **point.record, "dtype": problem.dtype.name, "size": problem.size}
            self._trials[key] = Trial(
                plan,
                point.settings,
                figures=figures,
                baseline=baseline,
                problem_id=problem_id,
                objective=point.objective,
                compiler=point.compiler if self.target.is_gpu else "",
                tools=("compute-sanitizer",) if point.sanitize and plan.steps else (),
                config=config | problem.options | plan.params,
                archive=self._packer.pack(point, definition, plan, baseline, figures),
                given=tuple(point.params if definition is point.kernel else point.baseline_params),
            )
        return self._trials[key]


def joined(parts: Sequence[PlannedSweep]) -> PlannedSweep:
    """Each distinct trial once. Those of one problem come together, after their baseline, to share its references."""
    groups: dict[str, dict[str, Trial]] = {}
    for trial in (trial for part in parts for trial in part.trials):
        groups.setdefault(trial.problem_id, {}).setdefault(trial.identity, trial)
    return PlannedSweep(
        trials=[trial for group in groups.values() for trial in group.values()],
        input_arrays={digest: values for part in parts for digest, values in part.input_arrays.items()},
        notices=list(dict.fromkeys(notice for part in parts for notice in part.notices)),
    )


def plan_sweep(points: Sequence[Point], target: Target, typed_keys: Iterable[str] = ()) -> PlannedSweep:
    planner = SweepPlanner(target)
    planned = planner.plan_all(points)
    planner.check_inputs_are_read(points, typed_keys)
    return planned
