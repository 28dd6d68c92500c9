"""From an operation's sizes to its arrays, and back from the shapes of given arrays to its sizes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeline.errors import UsageError
from pipeline.planning.definition import Definition
from pipeline.schema.dtypes import Array, DType
from pipeline.schema.expressions import Scope
from pipeline.schema.keys import Op

Arrays = dict[str, Array]
MAX_DIMENSIONS = 32
_STEP = 720_720  # a multiple of every number up to 16, so that an extent such as `n // 2` follows its size exactly


def declared_arrays(scope: Scope, declarations: Mapping[str, str]) -> Arrays:
    """Evaluates each declaration. An array whose expression gives None does not exist in this trial."""
    arrays = {}
    for name, text in declarations.items():
        array = scope.evaluate(text)
        if isinstance(array, Array):
            if len(array.shape) > MAX_DIMENSIONS:
                raise scope.mistake(text, f"has over {MAX_DIMENSIONS} dimensions, the limit. Merge some.")
            arrays[name] = replace(array, name=name)
        elif array is not None:
            raise scope.mistake(text, "is not an array. Write it like T[m, n].")
    return arrays


def operation_scope(definition: Definition, dtype: DType, arguments: Mapping[str, Any]) -> Scope:
    return Scope(definition.op_path, {"T": dtype, **arguments}, definition.op.let)


def arrays_of(definition: Definition, dtype: DType, arguments: Mapping[str, Any]) -> tuple[Arrays, Arrays]:
    """The inputs and the outputs, for these sizes and options."""
    scope = operation_scope(definition, dtype, arguments)
    return declared_arrays(scope, definition.op.inputs), declared_arrays(scope, definition.op.outputs)


def _trial_sizes(op: Op) -> dict[str, int]:
    """Large sizes that fall, so that an extent such as `n - k + 1` stays positive when one of them is raised."""
    return {name: (3 * (len(op.sizes) - index) + 1) * _STEP for index, name in enumerate(op.sizes)}


class SizeFinder:
    """Works out sizes from shapes. It can undo an extent that is linear in one unknown size, like `2 * n + 1`."""

    def __init__(
        self, definition: Definition, dtype: DType, options: Mapping[str, Any], given: Mapping[str, int]
    ) -> None:
        self._definition, self._dtype, self._options = definition, dtype, options
        self.sizes = dict(given)
        self._origins: dict[str, str] = {}
        self.inputs = self._inputs(_trial_sizes(definition.op))  # their types and dimensions are the true ones

    def _inputs(self, sizes: Mapping[str, int]) -> Arrays:
        scope = operation_scope(self._definition, self._dtype, {**sizes, **self._options})
        return declared_arrays(scope, self._definition.op.inputs)

    def _slopes(self, name: str, sizes: Mapping[str, int]) -> list[dict[str, int]]:
        """For each extent of the input, how much it grows with each unknown size that it depends on."""
        shape = self._inputs(sizes)[name].shape
        slopes: list[dict[str, int]] = [{} for _ in shape]
        for size in sizes.keys() - self.sizes.keys():
            try:
                raised = self._inputs({**sizes, size: sizes[size] + _STEP})[name].shape
            except (UsageError, KeyError):
                continue
            for slope, before, after in zip(slopes, shape, raised, strict=False):
                slope.update({size: after - before} if after != before else {})
        return slopes

    def is_open(self, name: str) -> bool:
        """Whether this input's shape could tell a size that is not known yet."""
        return any(self._slopes(name, _trial_sizes(self._definition.op)))

    def learn(self, shapes: Mapping[str, tuple[tuple[int, ...], str]]) -> None:
        """Takes each input's shape, with its description for messages."""
        trial = _trial_sizes(self._definition.op)
        while True:
            sizes, found = trial | self.sizes, dict[str, int]()
            try:
                arrays = self._inputs(sizes)
            except UsageError:  # a known size and a made-up one give no valid shape
                return
            for name, (shape, described) in shapes.items():
                if name not in arrays:
                    continue
                for extent, assumed, slope in zip(shape, arrays[name].shape, self._slopes(name, sizes), strict=False):
                    if len(slope) == 1:
                        ((size, growth),) = slope.items()
                        change, remainder = divmod((extent - assumed) * _STEP, growth)
                        if not remainder and sizes[size] + change > 0:
                            self._agree(found, size, sizes[size] + change, described)
            if not found:
                return
            self.sizes |= found

    def _agree(self, found: dict[str, int], size: str, value: int, described: str) -> None:
        first, origin = found.setdefault(size, value), self._origins.setdefault(size, described)
        if first != value:
            raise UsageError(
                f"the shapes do not fit: {size} is {first} in {origin}, but {value} in {described}. "
                "Check the inputs and their order."
            )
