"""One problem's configurations that can run, found a few at a time, and each distinct plan only once."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pipeline.code.identity import identity
from pipeline.errors import Skip
from pipeline.planning.expansion import SweepPlanner
from pipeline.planning.points import Point
from pipeline.schema.keys import Param, Value
from pipeline.tuning.space import Choice, Space

_MOST_REPEATS = 3000  # of known plans in a row, after which a space is taken to have no others


@dataclass(frozen=True)
class Candidate:
    point: Point
    params: dict[str, Value]  # all of them, with those that the kernel's rules chose


def _allows(param: Param, value: Value | None) -> bool:
    """A parameter with no default is a rule's to choose, which may go beyond its `values`."""
    return value is not None and (param.default is None or value in (param.default, *param.values))


class Candidates:
    """`points` are what the user asked for. Each spans a space: the `values` of the parameters that it leaves open."""

    def __init__(self, planner: SweepPlanner, points: Sequence[Point]) -> None:
        self.found: list[Candidate] = []
        self._planner, self._points = planner, points
        self._spaces = {number: space for number, point in enumerate(points) if (space := self._space(point))}
        self._walks = deque(self._walk(number) for number in self._spaces)
        self._seen: dict[tuple[int, str], int | None] = {}
        self._plans: dict[str, int] = {}
        self.defaults = [index for number in range(len(points)) if (index := self._admit(number, {})) is not None]

    @property
    def is_complete(self) -> bool:
        return not self._walks

    @property
    def combinations(self) -> int:
        """How many there are before any condition."""
        return sum(math.prod(map(len, space.axes.values())) for space in self._spaces.values())

    def gather(self, seconds: float, most: int) -> None:
        """Looks for more, for this long or until there are `most`."""
        deadline = time.monotonic() + seconds
        while self._walks and len(self.found) < most and time.monotonic() < deadline:
            if next(self._walks[0], False):
                self._walks.rotate()
            else:
                self._walks.popleft()

    def like(self, kernel: str, params: Mapping[str, Value]) -> list[int]:
        """The candidates that take these values, as far as the user has left them open and the YAML allows them."""
        found = []
        for number, space in self._spaces.items():
            definition = self._points[number].kernel
            if definition.name == kernel:
                allowed = [name for name in space.axes if _allows(definition.kernel.params[name], params.get(name))]
                found.append(self._admit(number, {name: params[name] for name in allowed}))
        return [index for index in found if index is not None]

    def add_neighbours(self, index: int) -> None:
        """In a space that is too large to list, makes sure that the surroundings of a good candidate are known."""
        candidate = self.found[index]
        for number, space in self._spaces.items():
            if self._points[number].kernel is candidate.point.kernel:
                for choice in space.neighbours({name: candidate.params[name] for name in space.axes}):
                    self._admit(number, choice)

    def _space(self, point: Point) -> Space | None:
        params = point.kernel.kernel.params
        axes = {name: param.values for name, param in params.items() if param.values and name not in point.params}
        try:
            conditions, scope = self._planner.requirements(point)
        except Skip:
            return None  # no choice of parameters would help
        return Space(axes, conditions, scope, point.settings.seed)

    def _walk(self, number: int) -> Iterator[bool]:
        """Takes one small step at a time."""
        repeats = 0
        for choice in self._spaces[number].walk():
            if choice is not None:
                before = len(self.found)
                if self._plan(number, choice) is not None:
                    repeats = 0 if len(self.found) > before else repeats + 1
            if repeats > _MOST_REPEATS:
                return
            yield True

    def _admit(self, number: int, choice: Choice) -> int | None:
        key = (number, repr(sorted(choice.items())))
        if key not in self._seen:
            self._seen[key] = self._plan(number, choice)
        return self._seen[key]

    def _plan(self, number: int, choice: Choice) -> int | None:
        """The index of the candidate with this configuration's plan, which may be new. None if it cannot run."""
        point = self._points[number].with_params(choice)
        plan = self._planner.plan(point)
        if plan.skip:
            return None
        work = identity(plan.steps, plan.workspace, plan.initial, plan.on_host)
        index = self._plans.setdefault(work, len(self.found))
        if index == len(self.found):
            self.found.append(Candidate(point, plan.params))
        return index
