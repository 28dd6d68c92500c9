"""Walks the combinations of parameters' values without listing them, and passes over those that `require` refutes."""

import heapq
import math
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from pipeline.errors import Skip, UsageError
from pipeline.schema.dtypes import DTYPES
from pipeline.schema.expressions import Scope
from pipeline.schema.keys import Value
from pipeline.tuning.ranges import Range, Undecided, Unknown

Choice = dict[str, Value]
_STEPS_IN_A_DIVE = 100
_NEAR, _FAR, _DOUBLE_CHANGES = 4, 8, 100


@dataclass(frozen=True)
class _Box:
    """For each parameter a run of its values, and the conditions that some of these combinations may still break."""

    runs: dict[str, Sequence[Value]]
    conditions: tuple[str, ...]

    @property
    def volume(self) -> int:
        return math.prod(map(len, self.runs.values()))


def _is_numeric(values: Sequence[Value]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _position(value: Any, values: Sequence[Any]) -> int:
    """Where a value stands among sorted ones. A kernel's rule may have chosen one that is not listed."""
    if _is_numeric([value, *values]):
        return bisect_left(values, value)
    return values.index(value) if value in values else 0


class Space:
    """`axes` has each open parameter's values, and `scope` every other name that the conditions use."""

    def __init__(self, axes: Mapping[str, Sequence[Value]], conditions: Sequence[str], scope: Scope, seed: int) -> None:
        self._numeric = {name for name, values in axes.items() if _is_numeric(values)}
        self.axes: dict[str, Sequence[Value]] = {
            name: sorted(set(values)) if name in self._numeric else list(dict.fromkeys(values))
            for name, values in axes.items()
        }
        self._conditions, self._random = tuple(conditions), random.Random(seed)
        self._scope, self._given = scope, dict(scope)

    def walk(self) -> Iterator[Choice | None]:
        """Yields once each combination that was not refuted, in an order that covers the space evenly from the start.

        None comes between them whenever a stretch of work found nothing, so that the caller can watch the clock.
        """
        queue: list[tuple[float, int, _Box, Iterator[Choice] | None]] = []
        numbers, whole = count(), _Box(self.axes, self._conditions)

        def enqueue(now: float, box: _Box, choices: Iterator[Choice] | None = None) -> None:
            # A box waits for a random time that is shorter the larger it is, so it is visited in step with its size.
            wait = self._random.expovariate(1) * (whole.volume / box.volume)
            heapq.heappush(queue, (now + wait, next(numbers), box, choices))

        enqueue(0, whole)
        while queue:
            now, _, box, choices = heapq.heappop(queue)
            if choices is None:
                settled, rest = self._dive(box)
                for other in rest:
                    enqueue(now, other)
                if settled is None:
                    yield None
                    continue
                box, choices = settled, self._shuffled(settled)
            choice = next(choices, None)
            if choice is not None:
                enqueue(now, box, choices)
                yield choice

    def _dive(self, box: _Box) -> tuple[_Box | None, list[_Box]]:
        """Halves a box, depth first, until a part has no condition left. Returns that, and the parts not looked at."""
        stack = [box]
        for _ in range(_STEPS_IN_A_DIVE):
            if not stack:
                break
            judged = self._judge(stack.pop())
            if judged is None:
                continue
            box, name = judged
            if not box.conditions:
                return box, stack
            run = box.runs[name]
            halves = [run[: len(run) // 2], run[len(run) // 2 :]]
            self._random.shuffle(halves)
            stack += [replace(box, runs=box.runs | {name: half}) for half in halves]
        return None, stack

    def _judge(self, box: _Box) -> tuple[_Box, str] | None:
        """None if the box is refuted. Otherwise the box with its open conditions, and the parameter to halve next."""
        scope = self._scope
        scope.clear()  # of what it worked out for the last box; a new scope would cost more than the judging
        scope.update(self._given | {name: self._stand_in(name, run) for name, run in box.runs.items()})
        still_open: dict[str, list[str]] = {}
        for condition in box.conditions:
            try:
                if not scope.evaluate(condition):
                    return None
            except Skip:
                return None
            except Undecided as undecided:
                if names := [name for name in box.runs if name in undecided.names]:
                    still_open[condition] = names
            except UsageError:
                pass  # it needs what only a whole plan has, and planning will judge it
        # The condition with the fewest combinations left is the cheapest to settle.
        names = min(still_open.values(), key=lambda own: math.prod(len(box.runs[name]) for name in own), default=[])
        widest = max(names, key=lambda name: self._width(name, box.runs[name]), default="")
        return replace(box, conditions=tuple(still_open)), widest

    def _width(self, name: str, run: Sequence[Any]) -> float:
        """Conditions are mostly about products, which 1..8 leaves far more open than 1001..1008 does."""
        return run[-1] / run[0] if name in self._numeric and run[0] > 0 else len(run)

    def _stand_in(self, name: str, run: Sequence[Any]) -> Any:
        if len(run) == 1:
            return DTYPES.get(run[0], run[0])  # a parameter may be a type
        return Range(frozenset([name]), run[0], run[-1]) if name in self._numeric else Unknown(frozenset([name]))

    def _shuffled(self, box: _Box) -> Iterator[Choice]:
        """Every combination of a box once. A stride with no factor in common with their number reaches them all."""
        volume = box.volume
        start, stride = self._random.randrange(volume), self._random.randrange(volume // 3, volume)
        while math.gcd(stride, volume) != 1:
            stride += 1
        for step in range(volume):
            number, choice = (start + step * stride) % volume, {}
            for name, run in box.runs.items():
                number, position = divmod(number, len(run))
                choice[name] = run[position]
            yield choice

    def neighbours(self, choice: Choice) -> list[Choice]:
        """Combinations that differ from this one in one parameter, and some that differ in two."""
        changes = []
        for name, values in self.axes.items():
            at = _position(choice[name], values)
            near = values[max(0, at - _NEAR) : at + _NEAR + 1]
            changes += [{name: value} for value in (*near, *self._random.sample(values, min(_FAR, len(values))))]
        doubles = (self._random.sample(changes, 2) for _ in range(_DOUBLE_CHANGES if changes else 0))
        return [choice | change for change in changes] + [choice | first | second for first, second in doubles]
