"""Loads a kernel's YAML, and finds the mistakes that need no sizes to be found."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.code.files import find_function, find_source, read_yaml
from pipeline.errors import UsageError, unknown
from pipeline.schema.dtypes import DType, parse_dtype
from pipeline.schema.expressions import BUILT_IN, names_in
from pipeline.schema.keys import Kernel, Op, validated

TARGET_NAMES = ("sms", "max_shared", "capability")
WORKER_NAMES = ("stream", "device")


@dataclass(frozen=True, eq=False)
class Definition:
    path: Path
    op_path: Path
    kernel: Kernel
    dtypes: tuple[DType, ...]
    mentioned: frozenset[str]
    find_kernel: Callable[[str], "Definition"]  # for the one that `choose` names

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def op(self) -> Op:
        return self.kernel.op

    @cached_property
    def content(self) -> dict[str, Any]:
        """The YAML, with its operation written in."""
        return self.kernel.model_dump(exclude_unset=True)

    @cached_property
    def keys(self) -> list[str]:
        """What a sweep may set, beside the general settings."""
        return [*self.op.sizes, *self.op.scalars, *self.op.options, *self.kernel.params]


def define(
    path: Path, content: Mapping[str, Any], find_op: Callable[[str], Path], find_kernel: Callable[[str], Definition]
) -> Definition:
    op_path = path
    if isinstance(name := content.get("op"), str):
        op_path = path.parent / name if name.endswith((".yaml", ".yml")) else find_op(name)
        content = {**content, "op": validated(Op, read_yaml(op_path), op_path)}
    kernel = validated(Kernel, content, path)
    try:
        mentioned = _check_names(kernel)
        for step in kernel.steps:
            (find_source if step.launch else find_function)(str(step.launch or step.call), path.parent)
        for rule in filter(None, (kernel.defaults, kernel.derive, kernel.choose)):
            find_function(rule, path.parent)
        find_function(str(kernel.op.reference or kernel.op.expect), op_path.parent)
        return Definition(path, op_path, kernel, tuple(map(parse_dtype, kernel.dtypes)), mentioned, find_kernel)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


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
