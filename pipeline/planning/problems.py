"""Turns a point's keys into a problem: its sizes, options and the source of each input."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.code.sources import is_function
from pipeline.data import generators
from pipeline.data.chunks import as_bytes
from pipeline.data.layout import TextOptions
from pipeline.data.readers import read_table
from pipeline.data.table import Table, spelled
from pipeline.errors import Skip, UsageError, unknown
from pipeline.planning.definition import Definition
from pipeline.planning.points import ProblemKeys
from pipeline.planning.shape_table import NamedShape
from pipeline.planning.shapes import SizeFinder, arrays_of, operation_scope
from pipeline.schema.dtypes import Array, DType, parse_dtype
from pipeline.schema.keys import Op, Value, validated
from pipeline.schema.plan import Problem, Source, StoredInput
from pipeline.schema.sizes import parse_extent, parse_size

MAX_BYTES = 2**48
_CPU_ELEMENTS = 2**17


class GivenArray:
    """An input whose values are in memory already: from Python, or from a stored trial."""

    def __init__(self, label: str, values: np.ndarray) -> None:
        self.table = Table(Path(label), values)

    def __str__(self) -> str:
        return str(self.table.path)


@dataclass
class Problems:
    """Makes each problem once, and reads each file once."""

    on_gpu: bool
    notices: dict[str, None] = field(default_factory=dict)  # what the user should be told, in order
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # the bytes of each `StoredInput`, by its digest
    _tables: dict[tuple[Path, TextOptions, str], Table] = field(default_factory=dict)
    _made: dict[tuple[Definition, str], Problem] = field(default_factory=dict)
    _fitted: dict[tuple[Table, Array, bool], StoredInput] = field(default_factory=dict)

    def make(self, definition: Definition, keys: ProblemKeys) -> Problem:
        key = (definition, repr(keys))
        if key not in self._made:
            try:
                self._made[key] = self._make(definition, keys)
            except Skip as reason:
                raise UsageError(f"{definition.op_path}: {reason}") from None
        return self._made[key]

    def _make(self, definition: Definition, keys: ProblemKeys) -> Problem:
        op = definition.op
        size = self._size(keys)
        options, given = checked_options(op, dict(keys.values)), _given_sizes(op, size, keys)
        dtype = _usual_dtype(definition, keys, options) if keys.dtype is None else parse_dtype(keys.dtype)
        finder = SizeFinder(definition, dtype, options, given)
        chosen = {name: self._source(name, keys, array.dtype, definition) for name, array in finder.inputs.items()}
        tables = {name: table for name, table in chosen.items() if isinstance(table, Table) and finder.is_open(name)}
        finder.learn({name: _shape_of(table, finder.inputs[name]) for name, table in tables.items()})
        sizes = dict(op.sizes) if self.on_gpu else self._small_sizes(definition, dtype, options, finder.sizes)
        sizes |= finder.sizes
        inputs, outputs = arrays_of(definition, dtype, sizes | options)
        scope = operation_scope(definition, dtype, sizes | options)
        reduction, flops, stated_bytes = (
            scope.integer(text) if text else None for text in (op.reduction, op.flops, op.bytes)
        )
        moved = sum(array.nbytes for array in (*inputs.values(), *outputs.values()))
        if moved > MAX_BYTES:
            raise UsageError(f"size={'x'.join(map(str, sizes.values()))} needs {moved:.1e} bytes. Give a smaller size.")
        for name in inputs.keys() & outputs.keys():
            if inputs[name] != outputs[name]:
                raise UsageError(f"{definition.op_path}: {name} is in place, so declare it alike as input and output")
        sources = {}
        for name, array in inputs.items():
            source = chosen.get(name) or self._source(name, keys, array.dtype, definition)
            sources[name] = self._store(source, array, bool(given)) if isinstance(source, Table) else source
        probes = {
            label: {name: _generator(probe.get(name), array.dtype, definition, keys) for name, array in inputs.items()}
            for label, probe in op.probes.items()
        }
        return Problem(
            op=op.name,
            dtype=dtype,
            sizes=sizes,
            options=options,
            inputs=inputs,
            outputs=outputs,
            sources=sources,
            probes=probes,
            seed=keys.seed,
            reference=definition.op_function(op.reference or op.expect or ""),
            has_own_bounds=op.expect is not None,
            reduction=reduction,
            flops=flops,
            bytes=stated_bytes or moved,
            rate=op.rate,
            states_bytes=bool(stated_bytes),
            tolerances={name: each for name in outputs if (each := keys.tolerance or op.tolerance.get(name))},
            accept=definition.op_function(op.accept) if op.accept and not keys.tolerance else None,
            name=size.name if isinstance(size, NamedShape) else "",
        )

    def _size(self, keys: ProblemKeys) -> object:
        size = keys.size
        if not self.on_gpu and keys.cpu_size is not None:
            size = keys.cpu_size
            self.notices[f"On the CPU this experiment runs at the small size {size}; `size` sets another."] = None
        if isinstance(size, NamedShape) and size.notice:
            self.notices[size.notice] = None
        return size

    def _small_sizes(
        self, definition: Definition, dtype: DType, options: Mapping[str, Value], fixed: Mapping[str, int]
    ) -> dict[str, int]:
        """Halves the largest default sizes until the problem suits emulation."""
        op, sizes = definition.op, dict(definition.op.sizes)
        while (largest := max(sizes.values())) > 16:
            inputs, outputs = arrays_of(definition, dtype, {**sizes, **options})
            if sum(array.count for array in (inputs | outputs).values()) <= _CPU_ELEMENTS:
                break
            sizes = {name: extent // 2 if extent == largest else extent for name, extent in sizes.items()}
        if any(sizes[name] != op.sizes[name] for name in sizes.keys() - fixed.keys()):
            self.notices[f"On the CPU {op.name} runs at a small default size; `size` sets another."] = None
        return sizes

    def _source(self, name: str, keys: ProblemKeys, dtype: DType, definition: Definition) -> Source | Table:
        value = dict(keys.inputs).get(name)
        if isinstance(value, GivenArray):
            return value.table
        if value is None or is_function(value):
            return _generator(value or definition.op.generators.get(name), dtype, definition, keys)
        text = str(value)
        path = Path(text).expanduser() if text.startswith("~/") else Path(text)
        is_generator = text in generators.NAMES or re.fullmatch(r"\w+\(.*\)", text)
        if is_generator or not (path.suffix or "/" in text or path.exists()):
            return _generator(text, dtype, definition, keys)
        options = _text_options(name, keys.read, definition.op)
        key = (path, options, name if path.suffix.lower() == ".npz" else "")
        if key not in self._tables:
            self._tables[key] = read_table(path, name, options)
        return self._tables[key]

    def _store(self, table: Table, array: Array, may_stream: bool) -> StoredInput:
        key = (table, array, may_stream)
        if key not in self._fitted:
            values, account = table.fit(array, may_stream)
            self.notices[f"Read {array.name} from {table.path}: {account}."] = None
            digest = hashlib.sha256(as_bytes(values).data).hexdigest()[:16]
            self.arrays[digest] = as_bytes(values)
            self._fitted[key] = StoredInput(digest, str(table.path))
        return self._fitted[key]


def _given_sizes(op: Op, size: object, keys: ProblemKeys) -> dict[str, int]:
    sizes = {} if size is None else parse_size(size, list(op.sizes))
    return sizes | {name: parse_extent(name, value) for name, value in keys.values if name in op.sizes}


def _usual_dtype(definition: Definition, keys: ProblemKeys, options: Mapping[str, Value]) -> DType:
    """The kernel's first type, unless arrays from Python have another of its types."""
    given = {name: value.table.values.dtype for name, value in keys.inputs if isinstance(value, GivenArray)}
    for dtype in definition.dtypes if given else ():
        inputs = SizeFinder(definition, dtype, options, {}).inputs
        if all(inputs[name].dtype.numpy == given[name] for name in given.keys() & inputs.keys()):
            return dtype
    return definition.dtypes[0]


def _generator(value: Any, dtype: DType, definition: Definition, keys: ProblemKeys) -> Source:
    if value is None:
        return generators.UNIFORM
    if is_function(value):
        return definition.op_function(value, *keys.folders)
    if distribution := generators.parse_distribution(value, dtype):
        return distribution
    raise unknown("generator or file", value, generators.NAMES)


def _shape_of(table: Table, array: Array) -> tuple[tuple[int, ...], str]:
    """The shape that a table gives an input, and its description."""
    shape = table.shape(len(array.shape))
    described = f"{array.name} ({table.path}, {spelled(shape)})"
    if len(shape) != len(array.shape):
        is_pairs = table.is_text and shape[-1] == 2
        remedy = f"If it has decimal commas, set read.{array.name}.decimal=comma." if is_pairs else "Reshape it."
        raise UsageError(f"{described} must have {len(array.shape)} dimensions. {remedy}")
    return shape, described


def _text_options(name: str, read: object, op: Op) -> TextOptions:
    """`read.OPTION` holds for every file, and `read.NAME.OPTION` for one input's."""
    read = read or {}
    if not isinstance(read, dict):
        raise UsageError("`read` needs an option. Write it like read.a.header=true.")
    own = {key: value for key, value in read.items() if key in op.inputs and isinstance(value, dict)}
    common = {key: value for key, value in read.items() if key not in own}
    return validated(TextOptions, common | own.get(name, {}), "read")


def checked_options(op: Op, given: Mapping[str, Any]) -> dict[str, Value]:
    """The operation's options and scalars, with their defaults."""
    options: dict[str, Value] = {}
    for name, values in op.options.items():
        choices = {str(value).lower(): value for value in values}
        word = str(given.get(name, values[0])).lower()
        if word not in choices:
            raise unknown(name, given[name], choices)
        options[name] = choices[word]
    for name, default in op.scalars.items():
        value = given.get(name, default)
        if not isinstance(value, int | float):
            raise UsageError(f"{name}={value} is not a number. Give one, such as {default}.")
        options[name] = value
    return options
