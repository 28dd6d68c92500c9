"""Chooses the kernel and parameters for the arrays of one call."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.api.arrays import Described
from pipeline.data.table import spelled
from pipeline.errors import UsageError
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.definition import Definition
from pipeline.planning.points import ProblemKeys, checked_params
from pipeline.planning.problems import Problems, checked_options
from pipeline.planning.restore import stored_kernel
from pipeline.planning.shapes import SizeFinder
from pipeline.results.folder import Sweep
from pipeline.results.ranking import best_of_each
from pipeline.results.record import Result
from pipeline.schema.dtypes import DType, parse_dtype
from pipeline.schema.keys import Value
from pipeline.schema.plan import Problem
from pipeline.schema.sizes import parse_extent


@dataclass(frozen=True)
class Winner:
    definition: Definition
    result: Result


def winners_of(sweep: Sweep) -> list[Winner]:
    """Each with the code that was stored with it, whatever has become of the files since."""
    catalogue, results = Catalogue(), [best.winner for best in best_of_each(sweep.results)]
    if not results:
        raise UsageError(
            f"{sweep.folder.path} has no winner, since no trial passed. Load the kernel by its name or YAML."
        )
    ops = {result.op for result in results}
    if len(ops) > 1:
        raise UsageError(
            f"{sweep.folder.path} has winners for {' and '.join(sorted(ops))}. Give each a sweep of its own."
        )
    trials: list[Path] = [sweep.folder.trial(result.trial) for result in results]
    return [
        Winner(catalogue.kernel(stored_kernel(trial)), result) for trial, result in zip(trials, results, strict=True)
    ]


@dataclass(frozen=True)
class Selection:
    kernels: Sequence[Definition]
    winners: Sequence[Winner]

    def candidates(
        self, arrays: Mapping[str, Described], keys: Mapping[str, Any]
    ) -> Iterator[tuple[Definition, Problem, dict[str, Value]]]:
        """The winners of the same dtype and options, nearest shape first, and then the defaults."""
        dtype, sizes = self._dtype_and_sizes(arrays, keys)
        values = {name: value for name, value in keys.items() if name != "dtype"} | sizes
        asked, problems = ProblemKeys(dtype=dtype.name, values=tuple(values.items())), Problems(on_gpu=True)
        problem = problems.make(self.kernels[0], asked)
        _check_shapes(problem, arrays)
        options = {name: problem.options[name] for name in self.kernels[0].op.options}

        def distance(winner: Winner) -> float:
            return sum(
                abs(math.log(extent / problem.sizes.get(name, extent))) for name, extent in winner.result.sizes.items()
            )

        def is_alike(winner: Winner) -> bool:
            result = winner.result
            return dtype == result.dtype and all(result.options.get(name, own) == own for name, own in options.items())

        tuned = [
            (winner.definition, winner.result.params) for winner in sorted(filter(is_alike, self.winners), key=distance)
        ]
        for definition, params in [*tuned, *((definition, {}) for definition in self.kernels)]:
            yield definition, problems.make(definition, asked), params | checked_params(definition, keys)

    def _dtype_and_sizes(
        self, arrays: Mapping[str, Described], keys: Mapping[str, Any]
    ) -> tuple[DType, dict[str, int]]:
        definition = self.kernels[0]
        options = checked_options(definition.op, keys)
        given = {name: parse_extent(name, keys[name]) for name in definition.op.sizes if name in keys}
        # fp32 and tf32 are stored alike. One that was tuned goes first, and then the kernel's own order decides.
        dtypes = [*(parse_dtype(w.result.dtype) for w in self.winners), *(t for k in self.kernels for t in k.dtypes)]
        if {"fp32", "tf32"} <= {winner.result.dtype for winner in self.winners}:
            dtypes.sort(key=lambda dtype: dtype == "tf32")
        takes = []
        for dtype in dict.fromkeys([parse_dtype(keys["dtype"])] if keys.get("dtype") else dtypes):
            finder = SizeFinder(definition, dtype, options, given)
            if missing := finder.inputs.keys() - arrays.keys():
                raise UsageError(
                    f"the input {min(missing)} is missing. Give {', '.join(finder.inputs)}, in that order or by name."
                )
            if unread := arrays.keys() - finder.inputs.keys():
                raise UsageError(
                    f"{min(unread)} is not read with these options. Set the option that reads it, or leave it out."
                )
            if all(array.dtype.storage == arrays[name].type_name for name, array in finder.inputs.items()):
                finder.learn({name: (tuple(a.shape), f"{name} ({spelled(a.shape)})") for name, a in arrays.items()})
                return dtype, finder.sizes
            takes.append(", ".join(f"{name}={array.dtype.storage}" for name, array in finder.inputs.items()))
        found = ", ".join(f"{name}={array.type_name}" for name, array in arrays.items())
        wanted = "; or ".join(dict.fromkeys(takes))
        raise UsageError(f"the dtypes are {found}. Convert them: {definition.name} takes {wanted}.")


def _check_shapes(problem: Problem, arrays: Mapping[str, Described]) -> None:
    for name, array in problem.inputs.items():
        if tuple(arrays[name].shape) != array.shape:
            sizes = ", ".join(f"{size}={extent}" for size, extent in problem.sizes.items())
            raise UsageError(
                f"{name} has the shape {tuple(arrays[name].shape)}, and must have {array.shape} for {sizes}. "
                "Reshape it, or give as keywords the sizes that the shapes do not show."
            )
