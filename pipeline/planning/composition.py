"""Composes the points of a sweep. Hydra's own multirun takes over 0.1 s a job, so it composes once per experiment."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.code.files import CONF, read_yaml
from pipeline.errors import UsageError, unknown
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.expansion import Point
from pipeline.planning.overrides import MAX_TRIALS, parse_override
from pipeline.planning.restore import Restored

Axes = dict[str, list[Any]]
GROUPS = ("kernel", "timing", "executor", "experiment")
_GENERAL_KEYS = {*read_yaml(CONF / "config.yaml"), *GROUPS} - {"defaults", "grids"}
_OF_ONE_RUN = ("out", "retry", "tracking", "executor", "gpus")
_RESERVED_KEYS = _GENERAL_KEYS - {"gpus", "read", "sanitize"}  # a kernel that has a key of such a name keeps it


@dataclass(frozen=True)
class Request:
    overrides: Sequence[str]
    multirun: bool
    catalogue: Catalogue
    stored: Restored | None = None  # a trial to start from, in place of the defaults

    def points(self) -> list[Point]:
        typed = self._axes(self.overrides)
        for key, values in typed.items():
            if len(values) > 1 and not self.multirun and key != "gpus":
                raise UsageError(f"{key} has {len(values)} values. Add -m to sweep over them, or give one.")
        return [point for name in typed.pop("experiment", [None]) for point in self._experiment(name, typed)]

    def _axes(self, words: Sequence[str]) -> Axes:
        axes: Axes = {}
        for key, values in map(parse_override, words):
            if isinstance(values, Glob):
                values = values.filter(self.catalogue.names("kernel" if key == "baseline" else key))
            if not values:
                raise UsageError(f"the sweep over {key} has no values. Check its glob() or range().")
            axes[key] = values
        return axes

    def _compose(self, experiment: str | None) -> tuple[dict[str, Any], list[Axes]]:
        """The configuration before the command line, and the grids that it declares."""
        overrides = [f"hydra.searchpath=[{f'file://{folder}'!r}]" for folder in self.catalogue.folders[1:]]
        if experiment is not None:
            path = self.catalogue.find("experiment", experiment)
            read_yaml(path)  # for its clearer messages
            overrides.append(f"experiment={experiment}")
        try:
            with warnings.catch_warnings(action="ignore"), initialize_config_dir(str(CONF), version_base="1.3"):
                composed = compose("config", overrides, return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise UsageError(f"experiment={experiment}: {' '.join(str(error).split())[:400]}") from None
        config = cast(dict[str, Any], OmegaConf.to_container(composed))
        hydra = config.pop("hydra")
        if "experiment" in config:
            raise UsageError(f"experiment={experiment} must start with the line `# @package _global_`. Add it.")
        if isinstance(config["kernel"], dict):
            config["kernel_name"] = hydra["runtime"]["choices"]["kernel"]
        config["tracking"]["experiment"] = config["tracking"]["experiment"] or experiment or "kernels"
        grids = config.pop("grids")
        if not (grids and isinstance(grids, list) and all(isinstance(grid, dict) for grid in grids)):
            raise UsageError(f"experiment={experiment}: write `grids` as a list of {{key: values}}.")
        common = hydra["sweeper"]["params"] or {}
        return config, [self._axes([_as_word(*item) for item in (common | grid).items()]) for grid in grids]

    def _experiment(self, name: str | None, typed: Axes) -> list[Point]:
        base, declared = self._compose(name)
        if self.stored:
            base |= {key: value for key, value in self.stored.config.items() if key not in _OF_ONE_RUN}
            base["tracking"]["experiment"] = self.stored.config["tracking"]["experiment"]
        grids = [self._with_cards_together(base, grid | typed) for grid in declared]
        if (count := sum(math.prod(map(len, grid.values())) for grid in grids)) > MAX_TRIALS:
            raise UsageError(f"this sweep has at least {count:,} trials, and the limit is {MAX_TRIALS:,}. Split it.")
        if "size" in typed:
            base["cpu_size"] = None
        choices = (dict(zip(grid, values, strict=True)) for grid in grids for values in product(*grid.values()))
        points = [self._point(base, choice) for choice in choices]
        # When the user picks other kernels, the experiment's parameters may well fit none of them.
        _check_keys(points, [*typed] if "kernel" in typed or self.stored else [*base, *chain(*grids)])
        return points

    def _with_cards_together(self, base: Mapping[str, Any], grid: Axes) -> Axes:
        """`gpus=0,1` is one value, unless it is a kernel's own parameter."""
        if "gpus" not in grid:
            return grid
        kernels = (self._point(base, {"kernel": name}).kernel for name in grid.get("kernel", [base["kernel"]]))
        cards = [card for value in grid["gpus"] for card in (value if isinstance(value, list) else [value])]
        return grid if cards == [None] or any("gpus" in kernel.keys for kernel in kernels) else grid | {"gpus": [cards]}

    def _point(self, base: Mapping[str, Any], choice: Mapping[str, Any]) -> Point:
        config = {**base, **{key: value for key, value in choice.items() if "." not in key}}
        name = config.pop("kernel_name", None)
        for group in ("timing", "executor"):
            if not isinstance(config[group], dict):
                config[group] = self.catalogue.read(self.catalogue.find(group, config[group]))
        path = self.catalogue.find("kernel", name if isinstance(config["kernel"], dict) else config["kernel"])
        if not isinstance(config["kernel"], dict):
            config["kernel"] = self.catalogue.read(path)
        for key, value in choice.items():
            if "." in key:
                config = _with_value(config, key.split("."), value)
        if "${" in repr(config):
            try:
                config = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(config), resolve=True))
            except OmegaConfBaseException as error:
                raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}. Check the ${{...}}.") from None
        if not isinstance(config["inputs"], dict):
            raise UsageError("`inputs` needs the input's name. Write it like inputs.a=FILE.")
        if not isinstance(config["tracking"], dict):
            raise UsageError("`tracking` needs a key. Write it like tracking.uri=sqlite:///FILE.db.")
        config = {key: value for key, value in config.items() if value is not None or key in _RESERVED_KEYS}
        baseline = config["baseline"] and self.catalogue.kernel(config["baseline"])
        return Point(config, self.catalogue.define(path, config["kernel"]), baseline or None)

    @property
    def code_folders(self) -> list[Path]:
        own = [path for folder in self.catalogue.folders[1:] for path in (folder / "experiment", folder)]
        return [*own, Path.cwd()]


def _as_word(key: str, values: object) -> str:
    return f"{key}={','.join(map(str, values)) if isinstance(values, list) else 'null' if values is None else values}"


def _with_value(tree: object, path: Sequence[str], value: object) -> Any:
    """A copy that shares whatever it does not change."""
    if not path:
        return value
    branches = tree if isinstance(tree, dict) else {}
    return {**branches, path[0]: _with_value(branches.get(path[0]), path[1:], value)}


def _own_keys(points: Sequence[Point]) -> Iterator[str]:
    for definition in {point.kernel for point in points}:
        reserved = _RESERVED_KEYS - ({"size"} - definition.kernel.params.keys())
        if taken := reserved.intersection(definition.keys):
            raise UsageError(f"{definition.path}: {min(taken)!r} is one of the sweep's own keys. Rename it.")
        yield from definition.keys


def _check_keys(points: Sequence[Point], keys: Sequence[str]) -> None:
    known = {*_GENERAL_KEYS, *_own_keys(points)}
    inputs = {name for point in points for name in point.kernel.op.inputs}
    for key in keys:
        head, _, rest = key.partition(".")
        if head == "hydra":
            raise UsageError(f"{key} has no effect here. The sweep's folder is set with out=FOLDER.")
        if head not in known and head != "kernel_name":
            raise unknown("key", key, known)
        named = [rest] if rest else points[0].config["inputs"]
        if head == "inputs" and (strangers := set(named) - inputs):
            raise unknown("input", min(strangers), inputs)
