"""One point of a sweep's grid, with its keys split into the problem's, the kernel's and the sweep's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from pipeline.code.sources import Function, is_function
from pipeline.errors import UsageError, unknown
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.definition import Definition, as_plain_data
from pipeline.schema.dtypes import DTYPES, parse_dtype
from pipeline.schema.keys import Tolerance, Value, validated
from pipeline.schema.options import SweepOptions
from pipeline.schema.settings import Settings
from pipeline.system.credentials import without_passwords

# No kernel may use these names. Any general key that is added gives way to a kernel's key of the same name, so that
# it breaks no YAML; its default in conf/config.yaml must therefore be null.
RESERVED_KEYS = frozenset(
    [
        "kernel",
        "timing",
        "executor",
        "experiment",
        "dtype",
        "size",
        "cpu_size",
        "inputs",
        "seed",
        "baseline",
        "figures",
        "warmup",
        "iterations",
        "cache",
        "energy",
        "timeout",
        "trace",
        "device",
        "out",
        "retry",
        "save_outputs",
        "tracking",
    ]
)
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class ProblemKeys:
    """What the sweep has said of the problem. The operation's defaults and the input files give the rest."""

    dtype: object = None
    size: object = None
    cpu_size: object = None
    seed: int = 0
    values: tuple[tuple[str, object], ...] = ()  # single sizes, scalars and options
    inputs: tuple[tuple[str, object], ...] = ()  # generators, files and tables
    read: object = None
    tolerance: Tolerance | None = None  # for every output
    folders: tuple[Path, ...] = ()  # where a generator's file is looked for


@dataclass(frozen=True)
class Point:
    kernel: Definition
    params: dict[str, Value]  # those that the sweep has set
    problem: ProblemKeys
    settings: Settings
    options: SweepOptions
    baseline: Definition | None
    baseline_params: dict[str, Value]
    figures: Function | None
    sanitize: bool
    objective: str
    compiler: str
    record: dict[str, Any]  # the general keys, for config.yaml only

    def as_config(self) -> dict[str, Any]:
        return {"kernel": self.kernel.written, **self.record, **dict(self.problem.values), **self.params}

    def with_params(self, params: Mapping[str, Value]) -> "Point":
        return replace(self, params=self.params | dict(params))


class PointMaker:
    """Checks and splits configurations. Thousands of points share their settings, so each is checked once."""

    def __init__(self, catalogue: Catalogue, folders: Sequence[Path]) -> None:
        self._catalogue, self._folders = catalogue, tuple(folders)
        self._checked: dict[str, Any] = {}

    def make(self, config: Mapping[str, Any]) -> Point:
        kernel = self._catalogue.kernel(config["kernel"])
        if taken := RESERVED_KEYS.intersection(kernel.keys) - ({"size"} - kernel.kernel.params.keys()):
            raise UsageError(f"{kernel.path}: {min(taken)!r} is one of the sweep's own keys. Rename it.")
        general = {key: value for key, value in config.items() if key in RESERVED_KEYS or key not in kernel.keys}
        if not isinstance(general["inputs"], dict):
            raise UsageError("`inputs` needs the input's name. Write it like inputs.a=FILE.")
        if not isinstance(general["tracking"], dict):
            raise UsageError("`tracking` needs a key. Write it like tracking.uri=sqlite:///FILE.db.")
        sanitize = general.get("sanitize") or False
        if not isinstance(sanitize, bool):
            raise UsageError(f"sanitize={sanitize} is neither true nor false. Give one of those.")
        objective = general.get("objective") or "time"
        if objective not in ("time", "energy"):
            raise unknown("objective", objective, ("time", "energy"))
        compiler = general.get("compiler") or "nvcc"
        if compiler not in ("nvcc", "nvrtc"):
            raise unknown("compiler", compiler, ("nvcc", "nvrtc"))
        settings = self._check(Settings, general | {"energy": True} if objective == "energy" else general)
        options = self._check(SweepOptions, general)
        baseline = self._baseline(general["baseline"], kernel)
        of_problem = [key for key in kernel.keys if key not in kernel.kernel.params and config.get(key) is not None]
        problem = ProblemKeys(
            dtype=general["dtype"],
            size=general["size"],
            cpu_size=general["cpu_size"],
            seed=settings.seed,
            values=tuple((key, config[key]) for key in of_problem),
            inputs=tuple(general["inputs"].items()),
            read=general.get("read"),
            tolerance=_tolerance(general.get("tolerance")),
            folders=self._folders,
        )
        return Point(
            kernel=kernel,
            params=checked_params(kernel, config),
            problem=problem,
            settings=settings,
            options=options,
            baseline=baseline,
            baseline_params=_baseline_params(baseline, general),
            figures=kernel.sources.function(general["figures"], *self._folders) if general["figures"] else None,
            sanitize=sanitize,
            objective=objective,
            compiler=compiler,
            record=self._record(general, baseline),
        )

    def _check(self, model: type[Model], general: Mapping[str, Any]) -> Model:
        values = {key: general.get(key) for key in model.model_fields}
        key = repr(values)
        if key not in self._checked:
            self._checked[key] = validated(model, values)
        return self._checked[key]

    def _record(self, general: Mapping[str, Any], baseline: Definition | None) -> dict[str, Any]:
        shown = {key: value for key, value in general.items() if key not in ("kernel", "cpu_size")}
        if baseline and not isinstance(shown["baseline"], str):
            shown["baseline"] = baseline.name
        key = repr(shown)
        if key not in self._checked:
            self._checked[key] = without_passwords(as_plain_data(shown))
        return self._checked[key]

    def _baseline(self, value: Any, kernel: Definition) -> Definition | None:
        if not value:
            return None
        if is_function(value):
            return self._catalogue.pytorch_baseline(value, kernel, self._folders)
        return self._catalogue.kernel(value)


def _tolerance(value: object) -> Tolerance | None:
    if value is None:
        return None
    if value == "exact":
        return Tolerance()
    if not isinstance(value, dict):
        raise UsageError(
            f"tolerance={value} is no bound. Write tolerance=exact, or tolerance.rtol= and tolerance.atol=."
        )
    given = {key: number for key, number in value.items() if number is not None}
    return validated(Tolerance, given, "tolerance") if given else None


def _baseline_params(baseline: Definition | None, general: Mapping[str, Any]) -> dict[str, Value]:
    given = {key.removeprefix("baseline."): value for key, value in general.items() if key.startswith("baseline.")}
    if not baseline:
        return {}
    for name in given.keys() - baseline.kernel.params.keys():
        if not baseline.kernel.params:
            raise UsageError(f"baseline.{name}: {baseline.name} has no parameters. Leave the key out.")
        raise unknown(f"parameter of {baseline.name}", name, baseline.kernel.params)
    return checked_params(baseline, given)


def checked_params(definition: Definition, config: Mapping[str, Any]) -> dict[str, Value]:
    """The kernel's parameters that the configuration sets, each of the same kind as its default."""
    params: dict[str, Value] = {}
    for name, param in definition.kernel.params.items():
        value = config.get(name)
        if value is None:
            continue
        examples: Sequence[object] = param.values or [param.default]
        if not param.values and param.default in DTYPES:
            value = parse_dtype(value).name
        elif any(isinstance(example, str) for example in param.values):
            if value not in param.values:
                raise unknown(name, value, map(str, param.values))
        elif isinstance(value, float) and not any(isinstance(example, float) for example in examples):
            if not value.is_integer():
                raise UsageError(f"{name}={value}: {definition.name} needs a whole number, such as {examples[0]}")
            value = int(value)
        elif not isinstance(value, int | float):
            raise UsageError(f"{name}={value}: {definition.name} needs a value such as {examples[0]}")
        params[name] = value
    return params


def options_of(points: Sequence[Point]) -> SweepOptions:
    first = points[0].options
    for key in ("device", "executor", "out", "retry"):
        if any(getattr(point.options, key) != getattr(first, key) for point in points if point.options is not first):
            raise UsageError(f"{key} cannot be swept. Run one sweep for each value.")
    return first
