"""Runs an operation's NumPy reference, on a case's inputs and on variations of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.code.functions import call_by_name
from pipeline.errors import UsageError
from pipeline.schema.dtypes import Array
from pipeline.schema.plan import Problem

Arrays = Mapping[str, np.ndarray]


def by_output(problem: Problem, answer: Any) -> dict[str, Any]:
    """Names the parts of what a reference returned: one value, a tuple in the outputs' order, or a dict."""
    names = list(problem.outputs)
    if not isinstance(answer, dict):
        answers = answer if isinstance(answer, tuple) else (answer,)
        answer = dict(zip(names, answers, strict=True)) if len(answers) == len(names) else {}
    if any(answer.get(name) is None for name in names):
        symbol = problem.reference.symbol
        raise UsageError(f"{symbol}() must return {', '.join(names)}: one value, a tuple in that order, or a dict")
    return {name: answer[name] for name in names}


def fitted(problem: Problem, output: Array, answer: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """An answer in its output's shape, with zeros for masked elements, and the mask if there is one."""
    values = np.asarray(answer)
    if values.squeeze().shape != tuple(extent for extent in output.shape if extent != 1):
        symbol = problem.reference.symbol
        raise UsageError(f"{symbol}() gave {output.name} the shape {values.shape}, and the YAML says {output.shape}")
    mask = np.ma.getmaskarray(answer).reshape(output.shape) if np.ma.is_masked(answer) else None
    values = values.reshape(output.shape)
    if mask is not None:
        values = np.where(mask, np.zeros((), values.dtype), values)
    return np.ascontiguousarray(values), mask


@dataclass
class Reference:
    problem: Problem
    inputs: Arrays  # in their own types, as the kernel sees them
    values: dict[str, np.ndarray] = field(init=False)
    masks: dict[str, np.ndarray | None] = field(init=False)

    def __post_init__(self) -> None:
        answers = self._evaluate({})
        self.values = {name: values.copy() for name, (values, _) in answers.items()}  # it may reuse its array
        self.masks = {name: mask for name, (_, mask) in answers.items()}

    @property
    def reals(self) -> list[str]:
        """The floating-point inputs."""
        return [name for name, array in self.problem.inputs.items() if not array.dtype.is_integer]

    def widened(self, name: str) -> np.ndarray:
        """A copy of an input in fp64 or int64, which the reference may change."""
        return self.inputs[name].astype(np.float64 if name in self.reals else np.int64)

    def vary(self, changed: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
        """The outputs with some inputs or scalars replaced, which are used up. None if the reference refuses them."""
        try:
            return {name: values for name, (values, _) in self._evaluate(changed).items()}
        except MemoryError:
            raise
        except Exception:  # an index that is no longer whole, or an assertion about the inputs
            return None

    def _evaluate(self, changed: Mapping[str, Any]) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        problem = self.problem
        offered = problem.arguments | {name: self.widened(name) for name in self.inputs if name not in changed}
        answers = {}
        with np.errstate(all="ignore"):
            for name, answer in by_output(problem, call_by_name(problem.reference, {**offered, **changed})).items():
                output = problem.outputs[name]
                values, mask = fitted(problem, output, answer)
                kind = output.dtype.numpy if output.dtype.is_integer else np.float64
                answers[name] = values.astype(kind, copy=False), mask
        return answers
