"""From the keys that a user gave to the points of a sweep. Hydra's own multirun would take over 0.1 s for each."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.types import Glob
from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.code.files import CONF, read_yaml
from pipeline.code.sources import is_function
from pipeline.errors import UsageError, unknown
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.definition import as_plain_data
from pipeline.planning.experiments import Experiment, no_experiment, read_experiment
from pipeline.planning.overrides import MAX_TRIALS, parse_override
from pipeline.planning.points import RESERVED_KEYS, Point, PointMaker
from pipeline.planning.restore import Restored
from pipeline.planning.shape_table import ShapeTable, names_a_table
from pipeline.system.deadline import Overdue, call_within

Axes = dict[str, list[Any]]  # the values that each key takes
GROUPS = ("kernel", "timing", "executor", "experiment")
_GENERAL_KEYS = {*read_yaml(CONF / "config.yaml"), *GROUPS} - {"defaults", "grids"}
INTERPOLATION_S = 5  # for one trial's; each may repeat others, so their text can grow exponentially
_OF_ONE_RUN = ("out", "retry", "tracking", "executor", "gpus")


def parse_axes(words: Iterable[str], catalogue: Catalogue) -> Axes:
    axes: Axes = {}
    for key, values in map(parse_override, words):
        if isinstance(values, Glob):
            values = values.filter(catalogue.names("kernel" if key == "baseline" else key))
        if not values:
            raise UsageError(f"the sweep over {key} has no values. Check its glob() or range().")
        axes["baseline" if key == "baseline.kernel" else key] = values
    return axes


@dataclass(frozen=True)
class SweepConfig:
    """What was asked for, on the command line or from Python."""

    axes: Axes
    catalogue: Catalogue = field(default_factory=Catalogue)
    stored: Restored | None = None  # a trial to start from, in place of the defaults

    def points(self) -> list[Point]:
        names = self.axes.get("experiment", [None])
        experiments = [no_experiment() if name is None else read_experiment(name, self.catalogue) for name in names]
        layouts = [(experiment, self._base(experiment), self._grids(experiment)) for experiment in experiments]
        kernels = (
            value
            for _, base, grids in layouts
            for grid in grids
            for key in ("kernel", "baseline")
            for value in grid.get(key, [base[key]])
        )
        self.catalogue.tell_apart(kernel for kernel in kernels if kernel and not is_function(kernel))
        return [point for layout in layouts for point in self._points(*layout)]

    @property
    def is_text(self) -> bool:
        """Whether a command line could have said all of it: it holds no array, callable or stored trial."""
        return not self.stored and as_plain_data(self.axes) == self.axes

    @property
    def _typed(self) -> Axes:
        return {key: values for key, values in self.axes.items() if key != "experiment"}

    def _base(self, experiment: Experiment) -> dict[str, Any]:
        """The configuration before any grid."""
        base = {key: _beside(experiment, key, value) for key, value in experiment.config.items()}
        peer = base["baseline"]
        if isinstance(peer, dict):
            base |= {f"baseline.{key}": value for key, value in peer.items() if key != "kernel"}
            base["baseline"] = _beside(experiment, "baseline", peer.get("kernel"))
        if self.stored:
            base |= {key: value for key, value in self.stored.config.items() if key not in _OF_ONE_RUN}
            base["tracking"]["experiment"] = self.stored.config["tracking"]["experiment"]
        if "baseline" in self.axes:  # the parameters were of another baseline
            base = {key: value for key, value in base.items() if not key.startswith("baseline.")}
        if "size" in self.axes:
            base["cpu_size"] = None
        return base

    def _grids(self, experiment: Experiment) -> list[Axes]:
        grids = []
        for written in experiment.grids:
            axes = parse_axes([_as_word(key, values) for key, values in written.items()], self.catalogue)
            own = {key: [_beside(experiment, key, value) for value in values] for key, values in axes.items()}
            grids.append(own | self._typed)
        return grids

    def _points(self, experiment: Experiment, base: dict[str, Any], grids: list[Axes]) -> list[Point]:
        grids = [self._with_cards_together(base, grid) for grid in grids]
        count = sum(math.prod(map(len, grid.values())) for grid in grids)
        if count > MAX_TRIALS:
            raise UsageError(f"this sweep has at least {count:,} trials, and the limit is {MAX_TRIALS:,}. Split it.")
        own = [path for folder in self.catalogue.folders[1:] for path in (folder / "experiment", folder)]
        folders = [*(self.stored.folders if self.stored else ()), *own, Path.cwd(), *experiment.folders]
        maker = PointMaker(self.catalogue, list(dict.fromkeys(folders)))
        points: list[Point] = []
        for grid in grids:
            kernels = [self.catalogue.text(kernel).content for kernel in grid.get("kernel", [base["kernel"]])]
            interpolates = "${" in repr((base, grid, kernels))
            choices = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
            configs = self._for_each_shape((self._config(base, choice, interpolates) for choice in choices), grid)
            points += map(maker.make, configs)
        # When the user picks other kernels, the experiment's parameters may well fit none of them.
        _check_keys(points, [*self._typed] if "kernel" in self.axes or self.stored else [*base, *chain(*grids)])
        return points

    def _for_each_shape(self, configs: Iterable[dict[str, Any]], grid: Axes) -> Iterator[dict[str, Any]]:
        """Repeats a configuration whose `size` is a table for each of its rows."""
        tables: dict[tuple[str, object], ShapeTable] = {}
        for config in configs:
            if not names_a_table(config["size"]):
                yield config
                continue
            key = (config["size"], config["kernel"])
            if key not in tables:
                path, op = Path(os.path.expanduser(config["size"])), self.catalogue.kernel(config["kernel"]).op  # noqa: PTH111
                tables[key] = ShapeTable(path, op, [name for name in grid if name != "size" and grid[name] != [None]])
            yield from tables[key].applied_to(config)

    def _with_cards_together(self, base: Mapping[str, Any], grid: Axes) -> Axes:
        """`gpus=0,1` is one value, unless it is a kernel's own parameter."""
        if "gpus" not in grid:
            return grid
        kernels = map(self.catalogue.kernel, grid.get("kernel", [base["kernel"]]))
        cards = [card for value in grid["gpus"] for card in (value if isinstance(value, list) else [value])]
        return grid if cards == [None] or any("gpus" in kernel.keys for kernel in kernels) else grid | {"gpus": [cards]}

    def _config(self, base: Mapping[str, Any], choice: Mapping[str, Any], interpolates: bool) -> dict[str, Any]:
        """One point's keys, with the groups read and the dotted keys in their places."""
        dotted = {key: value for key, value in choice.items() if "." in key and not key.startswith("baseline.")}
        config = {**base, **{key: value for key, value in choice.items() if key not in dotted}}
        for group in ("timing", "executor"):
            if not isinstance(config[group], dict):
                config[group] = self.catalogue.read(self.catalogue.find(group, config[group]))
        text = self.catalogue.text(config["kernel"])
        config["kernel"] = text.content
        for key, value in dotted.items():
            config = _with_value(config, key.split("."), value)
        if interpolates:
            config = _resolved(config)
        config["kernel"] = self.catalogue.changed(text, config["kernel"])
        return {key: value for key, value in config.items() if value is not None or key in RESERVED_KEYS}


def _as_word(key: str, values: object) -> str:
    """A grid's values have the command line's grammar, and YAML may have split uniform(0,1) at its comma."""
    listed = values if isinstance(values, list) else [values]
    return f"{key}={','.join('null' if value is None else str(value) for value in listed)}"


def _beside(experiment: Experiment, key: str, value: Any) -> Any:
    """A file that an experiment names is looked for in the current folder, and then beside the experiment."""
    if key == "inputs" and isinstance(value, dict):
        return {name: _beside(experiment, "inputs.", each) for name, each in value.items()}
    may_be_file = key in ("kernel", "baseline", "size") or key.startswith("inputs.")
    if may_be_file and isinstance(value, str) and not os.path.isfile(value):  # noqa: PTH113 (never raises)
        paths = (str(folder / value) for folder in experiment.folders)
        return next(filter(os.path.isfile, paths), value)
    return value


def _with_value(tree: object, path: Sequence[str], value: object) -> Any:
    """A copy that shares whatever it does not change."""
    if not path:
        return value
    branches = tree if isinstance(tree, dict) else {}
    return {**branches, path[0]: _with_value(branches.get(path[0]), path[1:], value)}


def _resolved(config: dict[str, Any]) -> dict[str, Any]:
    if not OmegaConf.has_resolver("now"):
        setup_globals()
    try:
        tree = OmegaConf.create(config, flags={"allow_objects": True})
        resolved = call_within(INTERPOLATION_S, lambda: OmegaConf.to_container(tree, resolve=True))
    except (Overdue, RecursionError):
        raise UsageError(f"the ${{...}} nest too deeply to resolve in {INTERPOLATION_S} s. Write values out.") from None
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}. Check the ${{...}}.") from None
    return cast(dict[str, Any], resolved)


def _check_keys(points: Sequence[Point], keys: Sequence[str]) -> None:
    kernels = {point.kernel for point in points}
    known = {*_GENERAL_KEYS, *(key for kernel in kernels for key in kernel.keys)}
    inputs = {name for kernel in kernels for name in kernel.op.inputs}
    for key in keys:
        head, _, rest = key.partition(".")
        if head == "hydra":
            raise UsageError(f"{key} has no effect here. The sweep's folder is set with out=FOLDER.")
        if head not in known:
            raise unknown("key", key, known)
        if head == "baseline" and rest and not any(point.baseline for point in points):
            raise UsageError(f"{key} is a parameter of the baseline, and there is none. Add baseline=KERNEL.")
        named = [rest] if rest else dict(points[0].problem.inputs)
        if head == "inputs" and (strangers := set(named) - inputs):
            raise unknown("input", min(strangers), inputs)
