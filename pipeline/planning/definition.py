"""Loads a kernel's YAML, and finds the mistakes that need no sizes to be found."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.code.files import read_yaml
from pipeline.code.sources import Code, Function, Reference, Sources, describe, is_function
from pipeline.errors import UsageError, unknown
from pipeline.schema.dtypes import DType, parse_dtype
from pipeline.schema.expressions import BUILT_IN, names_in
from pipeline.schema.keys import Kernel, Op, Step, validated

TARGET_NAMES = ("sms", "max_shared", "capability")
WORKER_NAMES = ("stream", "device")


@dataclass(frozen=True, eq=False)
class KernelYaml:
    """A kernel's keys before they are checked: from a file, a Python dict or a stored trial."""

    path: Path  # code is looked for beside it, even if there is no such file
    content: Mapping[str, Any] = field(repr=False)
    name: str = ""  # by default the file's
    op_path: Path | None = None  # where the operation came from, if it has been written in
    sources: Sources | None = None  # a stored trial's files, in place of the disk
    chosen: Mapping[str, "KernelYaml"] = field(default_factory=dict)  # stored kernels, by the names that `choose` gave


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    path: Path
    op_path: Path
    written: Mapping[str, Any]  # its keys as they were given
    kernel: Kernel
    dtypes: tuple[DType, ...]
    mentioned: frozenset[str]  # the names that the kernel's own expressions use
    sources: Sources
    find_kernel: Callable[[str], "Definition"]  # for the one that `choose` names

    @property
    def op(self) -> Op:
        return self.kernel.op

    @cached_property
    def content(self) -> dict[str, Any]:
        """The YAML as plain data, with its operation written in."""
        return as_plain_data(self.kernel.model_dump(exclude_unset=True))

    @cached_property
    def keys(self) -> list[str]:
        """What a sweep may set, beside the general settings."""
        return [*self.op.sizes, *self.op.scalars, *self.op.options, *self.kernel.params]

    @cached_property
    def _folder(self) -> Path:
        return self.path.parent

    def step_source(self, step: Step) -> Code:
        return self.sources.cuda(str(step.launch or step.launcher), self._folder)

    def step_function(self, reference: Reference) -> Function:
        return self.sources.function(reference, self._folder, owner=self.path)

    def rule(self, reference: Reference) -> Function:
        return self.sources.function(reference, self._folder)

    def op_function(self, reference: Reference, *other_folders: Path) -> Function:
        return self.sources.function(reference, self.op_path.parent, *other_folders)

    @cached_property
    def rules(self) -> list[Function]:
        return [self.rule(rule) for rule in (self.kernel.defaults, self.kernel.derive, self.kernel.choose) if rule]

    @cached_property
    def code(self) -> list[Code]:
        """All that the YAML names but its generators, whether or not a given trial uses it."""
        steps = [self.step_function(step.call) if step.call else self.step_source(step) for step in self.kernel.steps]
        checks = [self.op_function(each) for each in (self.op.reference, self.op.expect, self.op.accept) if each]
        return [*steps, *self.rules, *checks]

    def generators(self, folders: Iterable[Path]) -> list[Function]:
        named = [each for table in (self.op.generators, *self.op.probes.values()) for each in table.values()]
        return [self.op_function(each, *folders) for each in named if is_function(each)]


def as_plain_data(value: Any) -> Any:
    """A copy that YAML and JSON can hold. A callable is only named."""
    if isinstance(value, dict):
        return {key: as_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_plain_data, value))
    if value is None or isinstance(value, str | int | float):
        return value
    return describe(value) if callable(value) else str(value)


def define(
    text: KernelYaml, sources: Sources, find_op: Callable[[str], Path], find_kernel: Callable[[str], Definition]
) -> Definition:
    path, content, op_path = text.path, text.content, text.op_path or text.path
    op = content.get("op")
    if isinstance(op, str):
        op_path = path.parent / op if op.endswith((".yaml", ".yml")) else find_op(op)
        content = {**content, "op": validated(Op, read_yaml(op_path), op_path)}
    kernel = validated(Kernel, content, path)
    try:
        dtypes, mentioned = tuple(map(parse_dtype, kernel.dtypes)), _check_names(kernel)
        name = text.name or path.stem
        definition = Definition(name, path, op_path, text.content, kernel, dtypes, mentioned, sources, find_kernel)
        _ = definition.code  # a missing file is reported now, and not by the first trial that needs it
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return definition


def _check_names(kernel: Kernel) -> frozenset[str]:
    """Returns the names that the kernel's own expressions use."""
    op = kernel.op
    of_problem = ["T", *op.sizes, *op.scalars, *op.options, *(op.inputs | op.outputs)]
    of_kernel = [*kernel.params, *kernel.let, *kernel.workspace, *kernel.tensor_maps]
    # A kernel's names may shadow its operation's `let` and the built-in ones, so a new one of those breaks no YAML.
    for names in (of_problem + of_kernel, [*of_problem, *op.let]):
        for name, count in Counter(names).items():
            if count > 1:
                raise UsageError(f"the name {name!r} is taken twice; rename one of them")
    _require_known(op.expressions(), [*of_problem, *op.let])
    if not kernel.derive:  # its names are known only once it has run
        _require_known(kernel.expressions(), [*of_problem, *op.let, *of_kernel, *TARGET_NAMES, *WORKER_NAMES])
    return frozenset(name for text in kernel.expressions() for name in names_in(text))


def _require_known(expressions: Iterable[str], known: list[str]) -> None:
    for text in expressions:
        for name in names_in(text):
            if name not in known and name not in BUILT_IN:
                raise UsageError(f"in `{text}`: {unknown('name', name, [*known, *BUILT_IN])}")
