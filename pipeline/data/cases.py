"""A case is one set of inputs with the outputs expected of it. Trials of one problem share their cases."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import psutil

from pipeline.code.functions import call_by_name, load, parameters
from pipeline.code.identity import identity
from pipeline.code.sources import Function
from pipeline.data.appeals import Appeal
from pipeline.data.blind_spots import blind_spots
from pipeline.data.bounds import Derived, LongSum, derive, on_whole_numbers
from pipeline.data.expected import Expected
from pipeline.data.generators import generate, is_random, is_signed_random
from pipeline.data.reference import Reference
from pipeline.data.rule import Rule
from pipeline.data.stated import from_expect, within
from pipeline.schema.plan import Problem, Source, StoredInput

MAX_CACHE_BYTES = 10 * 2**30
_MOST_CASES = 16  # trials come problem by problem, so older ones are of no use


@dataclass
class Case:
    inputs: dict[str, np.ndarray]
    expected: dict[str, Expected]
    reference: Reference | None = None  # unless the operation states its own bounds
    rule: Rule | None = None

    @property
    def compared(self) -> list[str]:
        """The outputs that are compared element by element."""
        return list(self.rule.problem.tolerances if self.rule else self.expected)

    @cached_property
    def blind_spots(self) -> dict[str, list[str]]:
        """For each output, the false answers that would pass."""
        found = {name: blind_spots(name, self.expected[name], self.inputs, self.reference) for name in self.compared}
        return self.rule.blind_spots | found if self.rule else found

    @cached_property
    def appeals(self) -> dict[str, Appeal]:
        """For each output whose bound was derived."""
        derived = {name: each for name, each in self.expected.items() if isinstance(each, Derived)}
        return {name: Appeal(name, bound, self.reference) for name, bound in derived.items() if self.reference}

    @property
    def long_sums(self) -> dict[str, LongSum]:
        return {name: appeal.bound.long_sum for name, appeal in self.appeals.items() if appeal.bound.long_sum}

    @cached_property
    def on_whole_numbers(self) -> "Case | None":
        """A case in which no order of adding makes the long sums inexact, if the operation has one."""
        found = on_whole_numbers(self.reference, self.long_sums) if self.reference and self.long_sums else None
        return found and Case(dict(found[0].inputs), found[1])

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.inputs.values()) + sum(part.nbytes for part in self.expected.values())


def has_new_values(source: Source) -> bool:
    return "rng" in parameters(load(source)) if isinstance(source, Function) else is_random(source)


def make_inputs(problem: Problem, sources: Mapping[str, Source], draw: int, stored: Path) -> dict[str, np.ndarray]:
    inputs = {}
    for name, array in problem.inputs.items():
        source = sources[name]
        if isinstance(source, StoredInput):
            inputs[name] = np.load(stored / f"{source.digest}.npy").view(array.dtype.numpy).reshape(array.shape)
        else:
            inputs[name] = generate(source, array, problem.seed, draw, problem.arguments)
    return inputs


class Cases:
    def __init__(self, device: object, limit: int | None = None) -> None:
        self.stored = Path()  # the folder that holds the values of input files
        self._device = device
        self._limit = min(MAX_CACHE_BYTES, psutil.virtual_memory().total // 4) if limit is None else limit
        self._cache: OrderedDict[str, Case] = OrderedDict()

    def get(self, problem: Problem, sources: Mapping[str, Source], draw: int = 0) -> Case:
        key = identity(problem, sources, draw)
        case = self._cache.pop(key, None) or self._make(problem, sources, draw)
        self._cache[key] = case
        while len(self._cache) > _MOST_CASES or sum(kept.nbytes for kept in self._cache.values()) > self._limit:
            self._cache.popitem(last=False)
        return case

    def _make(self, problem: Problem, sources: Mapping[str, Source], draw: int) -> Case:
        inputs = make_inputs(problem, sources, draw, self.stored)
        reference = None
        if problem.has_own_bounds:
            tight = sources in problem.probes.values() or all(map(is_signed_random, sources.values()))
            offered = {"problem": problem, "tight": tight, "device": self._device}
            expected = from_expect(problem, call_by_name(problem.reference, problem.arguments | inputs | offered))
        else:
            reference = Reference(problem, inputs)
            expected = {
                name: Expected(reference.values[name], array.dtype, masked=reference.masks[name])
                for name, array in problem.outputs.items()
            }
            unstated = [name for name in problem.outputs if name not in problem.tolerances and not problem.accept]
            expected |= derive(reference, unstated, independent=all(map(is_random, sources.values())))
        for name, tolerance in problem.tolerances.items():
            expected[name] = within(tolerance, expected[name].values, expected[name].dtype, expected[name].masked)
        rule = Rule(problem.accept, problem, inputs, expected) if problem.accept else None
        return Case(inputs, expected, reference, rule)
