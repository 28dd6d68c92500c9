"""Error bounds for an operation that brings only a NumPy function."""

import math
from collections.abc import Mapping

import numpy as np

from pipeline.code.functions import call_by_name
from pipeline.data.chunks import rms
from pipeline.data.expected import Expected
from pipeline.data.generators import is_random, is_signed_random
from pipeline.errors import UsageError
from pipeline.schema.dtypes import DTYPES
from pipeline.schema.plan import Problem, Source

Arrays = Mapping[str, np.ndarray]


def _evaluate(problem: Problem, inputs: Arrays) -> dict[str, np.ndarray]:
    """The function gets copies in fp64 or int64, which it may change."""
    wide = {
        name: values.astype(np.int64 if problem.inputs[name].dtype.is_integer else np.float64)
        for name, values in inputs.items()
    }
    with np.errstate(all="ignore"):
        answer = call_by_name(problem.reference, problem.arguments | wide)
    symbol, names = problem.reference.symbol, list(problem.outputs)
    if not isinstance(answer, dict):
        answers = answer if isinstance(answer, tuple) else (answer,)
        answer = dict(zip(names, answers, strict=True)) if len(answers) == len(names) else {}
    if any(answer.get(name) is None for name in names):
        raise UsageError(f"{symbol}() must return {', '.join(names)}: an array, a tuple in that order, or a dict")
    outputs = {}
    for name, array in problem.outputs.items():
        values = np.asarray(answer[name])
        if values.squeeze().shape != tuple(extent for extent in array.shape if extent != 1):
            raise UsageError(f"{symbol}() gave {name} the shape {values.shape}, and the YAML says {array.shape}")
        kind = array.dtype.numpy if array.dtype.is_integer else np.float64
        outputs[name] = np.ascontiguousarray(values.astype(kind).reshape(array.shape))
    return outputs


def _reduction_lengths(problem: Problem, inputs: Arrays, outputs: Arrays) -> dict[str, int]:
    """How many input elements meet in one output element, estimated from how far one changed element spreads."""
    lengths = dict.fromkeys(outputs, 1)
    for name, values in inputs.items():
        if problem.inputs[name].dtype.is_integer:
            continue  # it may hold indices
        nudged = values.astype(np.float64)
        nudged[tuple(extent // 2 for extent in values.shape)] += 1 + rms(values)
        for output, moved in _evaluate(problem, {**inputs, name: nudged}).items():
            reach = int(((moved != outputs[output]) & ~np.isnan(moved)).sum()) or 1
            lengths[output] = max(lengths[output], math.ceil(reach * values.size / moved.size))
    return lengths


def expect_from_reference(problem: Problem, inputs: Arrays, sources: Mapping[str, Source]) -> dict[str, Expected]:
    outputs = _evaluate(problem, inputs)
    expected = {name: Expected(outputs[name], array.dtype) for name, array in problem.outputs.items()}
    inexact = [name for name, array in problem.outputs.items() if not array.dtype.is_integer]
    if not inexact:
        return expected
    reals = {name: values for name, values in inputs.items() if not problem.inputs[name].dtype.is_integer}
    # On absolute values nothing cancels, so the same function gives the size of the terms that were added.
    uncancelled = _evaluate(problem, {**inputs, **{name: np.abs(values) for name, values in reals.items()}})
    lengths = {} if problem.reduction else _reduction_lengths(problem, inputs, outputs)
    for name in inexact:
        values, dtype = outputs[name], problem.outputs[name].dtype
        length: float = problem.reduction or lengths[name]
        sizes = np.nan_to_num(np.abs(uncancelled[name]), posinf=0)
        if length > 64 and all(map(is_signed_random, sources.values())):
            sizes *= 2 / math.sqrt(length)  # partial sums wander about zero, or else `values` itself is large
        if all(map(is_random, sources.values())):
            length = min(length, 4 * math.sqrt(length))  # independent errors mostly cancel
        in_fp64 = dtype.name == problem.dtype.name == "fp64"
        summing = (length + 8) * 2 * DTYPES["fp64" if in_fp64 else "fp32"].roundoff
        rounding = 2 * dtype.roundoff
        terms = sizes + rms(values)
        # A short formula may be worked in the output's own type; a long sum may not.
        absolute = summing * terms + rounding * (terms if length <= 8 else rms(values))
        expected[name] = Expected(values, dtype, rounding + summing, rounding + summing, absolute)
    return expected
