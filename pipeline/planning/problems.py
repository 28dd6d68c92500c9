"""Turns a configuration into a problem: its sizes, options and the source of each input."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.code.files import find_function
from pipeline.data import generators
from pipeline.data.chunks import as_bytes
from pipeline.data.layout import TextOptions
from pipeline.data.readers import read_table
from pipeline.data.table import Table, spelled
from pipeline.errors import Skip, UsageError, unknown
from pipeline.planning.definition import Definition
from pipeline.planning.planner import declared_arrays
from pipeline.schema.dtypes import Array, DType, parse_dtype
from pipeline.schema.expressions import Scope
from pipeline.schema.keys import Op, Value, validated
from pipeline.schema.plan import Problem, Source, StoredInput
from pipeline.schema.sizes import parse_extent, parse_size

MAX_BYTES = 2**48
_CPU_ELEMENTS = 2**17


@dataclass
class Problems:
    """Reads each file once, and remembers what the user should be told."""

    on_gpu: bool
    folders: Sequence[Path]  # where a configuration's `file.py:function` is looked for
    notices: dict[str, None] = field(default_factory=dict)
    stored: dict[str, np.ndarray] = field(default_factory=dict)
    kept: dict[tuple[str, str], Table] = field(default_factory=dict)  # by input and path: a replay's, in place of files
    _tables: dict[tuple[Path, TextOptions, str], Table] = field(default_factory=dict)
    _made: dict[tuple[object, ...], Problem] = field(default_factory=dict)
    _fitted: dict[tuple[Table, Array, bool], StoredInput] = field(default_factory=dict)

    def make(self, definition: Definition, config: Mapping[str, Any]) -> Problem:
        op = definition.op
        keys = ("dtype", "size", "cpu_size", "inputs", "read", "seed", *op.sizes, *op.scalars, *op.options)
        if (key := (definition, repr([config.get(name) for name in keys]))) not in self._made:
            self._made[key] = self._make(definition, config)
        return self._made[key]

    def _make(self, definition: Definition, config: Mapping[str, Any]) -> Problem:
        op = definition.op
        dtype = definition.dtypes[0] if config["dtype"] is None else parse_dtype(config["dtype"])
        options = _options(op, config)

        def scope_for(sizes: Mapping[str, int]) -> Scope:
            return Scope(definition.op_path, {"T": dtype, **sizes, **options}, op.let)

        try:
            # With a value of its own for each size, the arrays' shapes show which size each extent is.
            markers = {name: 1_000_003 + 1010 * index for index, name in enumerate(op.sizes)}
            symbolic = declared_arrays(scope_for(markers), op.inputs)
            chosen = {name: self._source(name, config, array.dtype, definition) for name, array in symbolic.items()}
            given = self._given_sizes(op, config)
            sizes = _sizes_of_files(chosen, symbolic, markers, given) | given
            sizes = dict(op.sizes) | sizes if self.on_gpu else self._small_sizes(op, sizes, scope_for)
            scope = scope_for(sizes)
            inputs, outputs = declared_arrays(scope, op.inputs), declared_arrays(scope, op.outputs)
            counts = {key: getattr(op, key) for key in ("reduction", "flops", "bytes")}
            counts = {key: text and scope.integer(text) for key, text in counts.items()}
        except Skip as reason:
            raise UsageError(f"{definition.op_path}: {reason}") from None
        moved = sum(array.nbytes for array in (*inputs.values(), *outputs.values()))
        if moved > MAX_BYTES:
            raise UsageError(f"size={'x'.join(map(str, sizes.values()))} needs {moved:.1e} bytes. Give a smaller size.")
        for name in inputs.keys() & outputs.keys():
            if inputs[name] != outputs[name]:
                raise UsageError(f"{definition.op_path}: {name} is in place, so declare it alike as input and output")
        probes = {
            label: {name: self._generator(probe.get(name), array.dtype, definition) for name, array in inputs.items()}
            for label, probe in op.probes.items()
        }
        return Problem(
            op=op.name,
            dtype=dtype,
            sizes=sizes,
            options=options,
            inputs=inputs,
            outputs=outputs,
            sources={
                name: self._store(source, inputs[name], bool(given)) if isinstance(source, Table) else source
                for name, source in chosen.items()
            },
            probes=probes,
            seed=config["seed"],
            reference=find_function(str(op.reference or op.expect), definition.op_path.parent),
            has_own_bounds=op.expect is not None,
            reduction=counts["reduction"],
            flops=counts["flops"],
            bytes=counts["bytes"] or moved,
            rate=op.rate,
        )

    def _given_sizes(self, op: Op, config: Mapping[str, Any]) -> dict[str, int]:
        size = config["size"]
        if not self.on_gpu and config["cpu_size"] is not None:
            size = config["cpu_size"]
            self.notices[f"On the CPU this experiment runs at the small size {size}; `size` sets another."] = None
        sizes = {} if size is None else parse_size(size, list(op.sizes))
        return sizes | {name: parse_extent(name, config[name]) for name in op.sizes if config.get(name) is not None}

    def _small_sizes(self, op: Op, fixed: Mapping[str, int], scope_for: Any) -> dict[str, int]:
        """Halves the largest default sizes until the problem suits emulation."""
        sizes = dict(op.sizes)
        while sum(a.count for a in declared_arrays(scope_for(sizes), op.inputs | op.outputs).values()) > _CPU_ELEMENTS:
            if (largest := max(sizes.values())) <= 16:
                break
            sizes = {name: extent // 2 if extent == largest else extent for name, extent in sizes.items()}
        if any(sizes[name] != op.sizes[name] for name in sizes.keys() - fixed.keys()):
            self.notices[f"On the CPU {op.name} runs at a small default size; `size` sets another."] = None
        return sizes | dict(fixed)

    def _generator(self, text: str | None, dtype: DType, definition: Definition) -> Source:
        if text is None:
            return generators.UNIFORM
        if distribution := generators.parse_distribution(text, dtype):
            return distribution
        if re.search(r"\.py:\w+$", text):
            return find_function(text, definition.op_path.parent, *self.folders)
        raise unknown("generator or file", text, generators.NAMES)

    def _source(self, name: str, config: Mapping[str, Any], dtype: DType, definition: Definition) -> Source | Table:
        if (value := config["inputs"].get(name)) is None:
            return self._generator(definition.op.generators.get(name), dtype, definition)
        if (name, text := str(value)) in self.kept:
            return self.kept[name, text]
        path = Path(text).expanduser() if text.startswith("~/") else Path(text)
        is_generator = text in generators.NAMES or re.fullmatch(r"\w+\(.*\)|.*\.py:\w+", text)
        if is_generator or not (path.suffix or "/" in text or path.exists()):
            return self._generator(text, dtype, definition)
        options = _text_options(name, None if "read" in definition.keys else config.get("read"), definition.op)
        if (key := (path, options, name if path.suffix.lower() == ".npz" else "")) not in self._tables:
            self._tables[key] = read_table(path, name, options)
        return self._tables[key]

    def _store(self, table: Table, array: Array, may_stream: bool) -> StoredInput:
        if (key := (table, array, may_stream)) not in self._fitted:
            values, account = table.fit(array, may_stream)
            self.notices[f"Read {array.name} from {table.path}: {account}."] = None
            digest = hashlib.sha256(as_bytes(values).data).hexdigest()[:16]
            self.stored[digest] = as_bytes(values)
            self._fitted[key] = StoredInput(digest, str(table.path))
        return self._fitted[key]


def _text_options(name: str, read: object, op: Op) -> TextOptions:
    """`read.OPTION` holds for every file, and `read.NAME.OPTION` for one input's."""
    if not isinstance(read := read or {}, dict):
        raise UsageError("`read` needs an option. Write it like read.a.header=true.")
    own = {key: value for key, value in read.items() if key in op.inputs and isinstance(value, dict)}
    common = {key: value for key, value in read.items() if key not in own}
    return validated(TextOptions, common | own.get(name, {}), "read")


def _options(op: Op, config: Mapping[str, Any]) -> dict[str, Value]:
    options: dict[str, Value] = {}
    for name, values in op.options.items():
        choices = {str(value).lower(): value for value in values}
        if (word := str(config.get(name, values[0])).lower()) not in choices:
            raise unknown(name, config[name], choices)
        options[name] = choices[word]
    for name, default in op.scalars.items():
        if not isinstance(value := config.get(name, default), int | float):
            raise UsageError(f"{name}={value} is not a number. Give one, such as {default}.")
        options[name] = value
    return options


def _sizes_of_files(
    sources: Mapping[str, object], arrays: Mapping[str, Array], markers: Mapping[str, int], given: Mapping[str, int]
) -> dict[str, int]:
    names = {marker: name for name, marker in markers.items() if name not in given}
    found: dict[str, tuple[int, str]] = {}
    for name, table in sources.items():
        extents = arrays[name].shape
        if not isinstance(table, Table) or not names.keys() & set(extents):
            continue
        shape = table.shape(len(extents))
        described = f"{name} ({table.path}, {spelled(shape)})"
        if len(shape) != len(extents):
            is_pairs = table.is_text and shape[-1] == 2
            remedy = f"If it has decimal commas, set read.{name}.decimal=comma." if is_pairs else "Reshape it."
            raise UsageError(f"{described} must have {len(extents)} dimensions. {remedy}")
        for marker, extent in zip(extents, shape, strict=True):
            if marker in names and (first := found.setdefault(names[marker], (extent, described)))[0] != extent:
                raise UsageError(
                    f"the shapes do not fit: {names[marker]} is {first[0]} in {first[1]}, but {extent} in {described}. "
                    "Check the files and their order."
                )
    return {name: extent for name, (extent, _) in found.items()}
