"""What a kernel's and an operation's YAML may say."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from pipeline.code.sources import Reference
from pipeline.errors import UsageError, unknown
from pipeline.schema.dtypes import DTYPES


def _as_expression(value: object) -> object:
    if isinstance(value, list):  # YAML splits `[cdiv(n, t), 1]` at every comma, which joining undoes
        return ", ".join(map(str, value))
    return str(value) if isinstance(value, int | float) else value


Expression = Annotated[str, BeforeValidator(_as_expression)]
Words = Annotated[list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]
Names = Annotated[
    list[str], BeforeValidator(lambda value: re.findall(r"\w+", value) if isinstance(value, str) else value)
]
Value = bool | int | float | str


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return data


class Tolerance(Strict):
    """An element may be off by `rtol * |expected| + atol`."""

    rtol: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    atol: float = Field(default=0.0, ge=0, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _exact_or_numbers(cls, data: Any) -> Any:
        if data != "exact" and not isinstance(data, dict | Tolerance):
            raise ValueError("write `exact`, or name each output with its bound, like y: {rtol: 1.0e-3, atol: 1.0e-5}")
        return {} if data == "exact" else data

    def __str__(self) -> str:
        return f"within rtol={self.rtol:g} atol={self.atol:g}" if self.rtol or self.atol else "exact"


class Op(Strict):
    name: str
    sizes: dict[str, PositiveInt] = Field(min_length=1)
    scalars: dict[str, int | float] = {}
    options: dict[str, Annotated[list[Value], Field(min_length=1)]] = {}  # the first value is the default
    let: dict[str, Expression] = {}
    inputs: dict[str, Expression] = {}
    outputs: dict[str, Expression] = Field(min_length=1)
    generators: dict[str, Reference] = {}
    probes: dict[str, dict[str, Reference]] = {}
    reference: Reference | None = None
    expect: Reference | None = None  # a reference that brings its own error bounds
    accept: Reference | None = None  # judges outputs that have several right answers
    tolerance: dict[str, Tolerance] = {}  # by output
    reduction: Expression | None = None
    flops: Expression | None = None
    bytes: Expression | None = None
    rate: Literal["gbps", "tflops"] = "gbps"

    @model_validator(mode="after")
    def _has_one_reference(self) -> "Op":
        if (self.reference is None) == (self.expect is None):
            raise ValueError("give one `reference: FILE.py:FUNCTION`")
        for name in self.tolerance.keys() - self.outputs.keys():
            raise ValueError(f"tolerance: {unknown('output', name, self.outputs)}")
        return self

    def expressions(self) -> Iterator[str]:
        yield from (*self.let.values(), *self.inputs.values(), *self.outputs.values())
        yield from filter(None, (self.reduction, self.flops, self.bytes))


class Param(Strict):
    default: Value | None = None  # unset, the kernel's `defaults` function gives it
    values: list[Value] = []

    @model_validator(mode="before")
    @classmethod
    def _bare_default(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"default": data}

    @property
    def expression(self) -> str:
        is_rule = isinstance(self.default, str) and (self.default not in self.values or self.default in DTYPES)
        return str(self.default) if is_rule else repr(self.default)


class TensorMapKeys(Strict):
    of: Expression
    box: Expression
    swizzle: Expression = "0"
    shape: Expression = ""  # to see the array with other dimensions than its own
    strides: Expression = ""  # in elements, for all but the last dimension


_OF_CUDA = {"template", "defines", "flags"}
_STEP_KEYS = {
    "launch": {*_OF_CUDA, "grid", "block", "shared", "constants", "cooperative", "cluster", "dependent"},
    "launcher": {*_OF_CUDA, "link", "setup"},
    "call": {"arrays", "returns"},
}


class Step(Strict):
    launch: str | None = None
    launcher: str | None = None
    call: Reference | None = None
    when: Expression = "true"
    args: Expression = ""
    template: Expression = ""
    defines: dict[str, Expression] = {}
    flags: Words = []
    grid: Expression = ""
    block: Expression = ""
    shared: Expression = "0"
    constants: dict[str, Expression] = {}
    cooperative: Expression = "false"
    cluster: Expression = ""
    dependent: Expression = "false"
    link: Names = []
    setup: str = Field("", pattern=r"^[\w:]*$")
    arrays: Literal["torch", "cupy"] | None = None
    returns: Names = []

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "Step":
        kinds = [kind for kind in _STEP_KEYS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(
                "a step is one of `launch: FILE.cu:KERNEL`, `launcher: FILE.cu:FUNCTION` and `call: FILE.py:FUNCTION`"
            )
        (kind,) = kinds
        if self.launch and not (self.grid and self.block):
            raise ValueError("a launch needs `grid` and `block`. For a host function, write `launcher` for `launch`")
        if extra := self.model_fields_set - {*_STEP_KEYS, "when", "args", *_STEP_KEYS[kind]}:
            raise ValueError(f"a {kind} takes no {', '.join(sorted(extra))}; remove it")
        if isinstance(self.call, str) and re.search(r"\.(cu|cuh|cpp|h):", self.call):
            raise ValueError("`call` is for Python. Write `launcher` for a C++ function, or `launch` for a kernel")
        if ".py:" in (self.launch or self.launcher or ""):
            raise ValueError(f"`{kind}` is for CUDA C++. Write `call` for a Python function")
        return self

    @property
    def asks_by_name(self) -> bool:
        """Whether the function's own parameters say what it is given."""
        return bool(self.arrays or self.returns) and "args" not in self.model_fields_set

    def expressions(self) -> Iterator[str]:
        yield from (self.when, self.args, self.template, self.grid, self.block, self.shared)
        yield from (self.cooperative, self.cluster, self.dependent, *self.defines.values(), *self.constants.values())


class Kernel(Strict):
    op: Op
    dtypes: list[str] = Field(min_length=1)
    arch: str | None = Field(None, pattern=r"^(host|sm_\d{2,3}[af]?)$")
    peak: Expression = "T, 1"  # the type whose arithmetic it uses, and how many operations of it make one
    params: dict[str, Param] = {}
    defaults: Reference | None = None
    derive: Reference | None = None
    choose: Reference | None = None
    let: dict[str, Expression] = {}
    require: list[Expression] = []
    workspace: dict[str, Expression] = {}
    initial: dict[str, Expression] = {}
    tensor_maps: dict[str, TensorMapKeys] = {}
    steps: list[Step] = []

    @model_validator(mode="after")
    def _has_defaults(self) -> "Kernel":
        for name, param in self.params.items():
            if param.default is None and not ((self.defaults or self.derive) and param.values):
                raise ValueError(f"params.{name} needs a `default`; add one")
        if not (self.steps or self.choose):
            raise ValueError("steps: this key is required; add it")
        return self

    def expressions(self) -> Iterator[str]:
        yield from (param.expression for param in self.params.values())
        yield from (self.peak, *self.let.values(), *self.require, *self.workspace.values(), *self.initial.values())
        for tensor_map in self.tensor_maps.values():
            yield from (tensor_map.of, tensor_map.box, tensor_map.swizzle, tensor_map.shape, tensor_map.strides)
        for step in self.steps:
            yield from step.expressions()


Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], data: Mapping[str, Any], origin: Path | str = "") -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "missing":
            message = "this key is required; add it"
        elif error["loc"][-1:] == ("[key]",) and isinstance(error["input"], bool):
            message = "YAML reads on, off, yes and no as true and false. Quote the name, like 'off'"
        elif error["type"] != "value_error":
            message += f", not {error['input']!r}"
        place = [str(origin), ".".join(str(part) for part in error["loc"] if part not in ("str", "[key]"))]
        raise UsageError(": ".join([*filter(None, place), message])) from None
