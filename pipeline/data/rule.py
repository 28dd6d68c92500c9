"""An operation's `accept`: its own judgement of outputs that have several right answers."""

import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.code.functions import call_by_name
from pipeline.code.sources import Function
from pipeline.data.chunks import same_bytes
from pipeline.data.expected import Expected
from pipeline.data.reference import Arrays
from pipeline.schema.plan import Problem

_REMEMBERED_BYTES = 2**25


@dataclass
class Rule:
    function: Function
    problem: Problem
    inputs: Arrays
    expected: Mapping[str, Expected]
    _accepted: Arrays | None = None  # the last outputs that passed

    def objection(self, outputs: Arrays) -> str:
        """Why the outputs are wrong, or an empty string."""
        if self._accepted and all(same_bytes(outputs[name], kept) for name, kept in self._accepted.items()):
            return ""
        found = self._ask(outputs)
        if not found and sum(values.nbytes for values in outputs.values()) <= _REMEMBERED_BYTES:
            self._accepted = {name: values.copy() for name, values in outputs.items()}
        if found and self._objection_to_reference:
            return f"{found}. It does not accept the reference's answer either"
        return found

    @cached_property
    def blind_spots(self) -> dict[str, list[str]]:
        """For each output, the false answers that would pass in its place when the other outputs are right."""
        return {
            name: [label for label, values in self._impostors(name) if not self._ask(self._answer | {name: values})]
            for name in self.expected
        }

    def _impostors(self, name: str) -> Iterator[tuple[str, np.ndarray]]:
        right = self._answer[name]
        yield "zeros", np.zeros_like(right)
        for source, values in self.inputs.items():
            if values.shape == right.shape and right.size > 1:
                with np.errstate(invalid="ignore"):
                    copy = values.astype(right.dtype)
                yield f"a copy of {source}", copy

    @cached_property
    def _answer(self) -> dict[str, np.ndarray]:
        """The reference's outputs, as a kernel would store them."""
        with np.errstate(all="ignore"):
            return {name: each.dtype.cast(each.values) for name, each in self.expected.items()}

    @cached_property
    def _objection_to_reference(self) -> str:
        return self._ask(self._answer)

    def _ask(self, outputs: Arrays) -> str:
        symbol = self.function.symbol
        expected = {
            name: _widened(each.values) if each.masked is None else np.ma.array(_widened(each.values), mask=each.masked)
            for name, each in self.expected.items()
        }
        arrays = {
            "inputs": {name: _widened(values) for name, values in self.inputs.items()},
            "outputs": {name: _widened(values) for name, values in outputs.items()},
            "expected": expected,
        }
        try:
            with np.errstate(all="ignore"):
                answer = call_by_name(self.function, self.problem.arguments | arrays)
        except AssertionError as failure:
            return f"{symbol}() refused the outputs: {' '.join(str(failure).split()) or _failed_line(failure)}"
        except (ArithmeticError, LookupError, ValueError) as error:  # a wrong index, most likely
            return f"{symbol}() failed on the outputs: {type(error).__name__}: {error}"
        # A function that returns its verdict must not pass everything for want of an `assert`.
        return "" if answer is None or np.all(answer) else f"{symbol}() returned False for the outputs"


def _widened(values: np.ndarray) -> np.ndarray:
    """A copy in fp64 or int64, as the reference gets."""
    return values.astype(np.int64 if values.dtype.kind in "iub" else np.float64)


def _failed_line(failure: AssertionError) -> str:
    last = traceback.extract_tb(failure.__traceback__)[-1]
    return last.line or f"an assertion failed in line {last.lineno}"
