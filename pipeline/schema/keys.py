"""What a kernel's and an operation's YAML may say."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from pipeline.errors import UsageError, unknown


def _as_expression(value: object) -> object:
    if isinstance(value, list):  # YAML splits `[cdiv(n, t), 1]` at every comma, which joining undoes
        return ", ".join(map(str, value))
    return str(value) if isinstance(value, int | float) else value


Expression = Annotated[str, BeforeValidator(_as_expression)]
Words = Annotated[list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]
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


class Op(Strict):
    name: str
    sizes: dict[str, PositiveInt] = Field(min_length=1)
    scalars: dict[str, int | float] = {}
    options: dict[str, Annotated[list[Value], Field(min_length=1)]] = {}  # the first value is the default
    let: dict[str, Expression] = {}
    inputs: dict[str, Expression] = {}
    outputs: dict[str, Expression] = Field(min_length=1)
    generators: dict[str, str] = {}
    probes: dict[str, dict[str, str]] = {}
    reference: str | None = None
    expect: str | None = None  # a reference that brings its own error bounds
    reduction: Expression | None = None
    flops: Expression | None = None
    bytes: Expression | None = None
    rate: Literal["gbps", "tflops"] = "gbps"

    @model_validator(mode="after")
    def _has_one_reference(self) -> "Op":
        if (self.reference is None) == (self.expect is None):
            raise ValueError("give one `reference: FILE.py:FUNCTION`")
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
        is_rule = isinstance(self.default, str) and self.default not in self.values
        return str(self.default) if is_rule else repr(self.default)


class TensorMapKeys(Strict):
    of: Expression
    box: Expression
    swizzle: Expression = "0"


class Step(Strict):
    launch: str | None = None
    call: str | None = None
    when: Expression = "true"
    args: Expression = ""
    template: Expression = ""
    grid: Expression = ""
    block: Expression = ""
    shared: Expression = "0"
    defines: dict[str, Expression] = {}
    constants: dict[str, Expression] = {}
    flags: Words = []

    @model_validator(mode="after")
    def _is_launch_or_call(self) -> "Step":
        if (self.launch is None) == (self.call is None):
            raise ValueError("a step is either `launch: FILE.cu:KERNEL` or `call: FILE.py:FUNCTION`")
        if self.launch and not (self.grid and self.block):
            raise ValueError("a launch needs `grid` and `block`")
        if self.call and (extra := self.model_fields_set - {"call", "when", "args"}):
            raise ValueError(f"a call takes no {', '.join(sorted(extra))}; remove it")
        return self


class Kernel(Strict):
    op: Op
    dtypes: list[str] = Field(min_length=1)
    arch: str | None = Field(None, pattern=r"^(host|sm_\d{2,3}a?)$")
    peak: Expression = "T, 1"  # the type whose arithmetic it uses, and how many operations of it make one
    params: dict[str, Param] = {}
    defaults: str | None = None
    derive: str | None = None
    choose: str | None = None
    let: dict[str, Expression] = {}
    require: list[Expression] = []
    workspace: dict[str, Expression] = {}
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
        yield from (self.peak, *self.let.values(), *self.require, *self.workspace.values())
        for tensor_map in self.tensor_maps.values():
            yield from (tensor_map.of, tensor_map.box, tensor_map.swizzle)
        for step in self.steps:
            yield from (step.when, step.args, step.template, step.grid, step.block, step.shared)
            yield from (*step.defines.values(), *step.constants.values())


Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], data: Mapping[str, Any], origin: Path | str = "") -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "missing":
            message = "this key is required; add it"
        elif error["type"] != "value_error":
            message += f", not {error['input']!r}"
        place = [str(origin), ".".join(map(str, error["loc"]))]
        raise UsageError(": ".join([*filter(None, place), message])) from None
