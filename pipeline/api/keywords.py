"""Python keywords as the keys of a sweep: a list sweeps, and a dict holds dotted keys."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.api.arrays import is_array, on_host
from pipeline.code.sources import describe
from pipeline.errors import UsageError
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import Axes, SweepConfig, parse_axes
from pipeline.planning.definition import KernelYaml, as_plain_data
from pipeline.planning.overrides import MAX_TRIALS
from pipeline.planning.problems import GivenArray
from pipeline.system.credentials import without_passwords

_CHOSEN_BY = {"baseline": "kernel", "timing": "name", "executor": "name"}  # the key in their dicts that picks one
_LONGEST_SHOWN = 200


def inline_kernel(content: Mapping[str, Any], taken: set[str]) -> KernelYaml:
    """A dict with a YAML's keys, and perhaps a `name` and example `inputs`. Its files are in the current folder."""
    keys = {key: value for key, value in content.items() if key not in ("name", "inputs")}
    steps = [step for step in keys.get("steps") or () if isinstance(step, Mapping)]
    last = steps and (steps[-1].get("launch") or steps[-1].get("launcher") or steps[-1].get("call"))
    symbols = re.findall(r"\w+", describe(last)) if last else []
    name = wanted = str(content.get("name") or (symbols[-1] if symbols else "kernel"))
    while name in taken:
        name = f"{wanted}_{len([other for other in taken if other.startswith(wanted)]) + 1}"
    taken.add(name)
    return KernelYaml(Path.cwd() / f"{re.sub(r'[^A-Za-z0-9_]', '_', name)}.yaml", keys, name)


def plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name.replace("float8_e4m3fn", "fp8")
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.").replace("float8_e4m3fn", "fp8")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Reader:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._names = catalogue, set[str]()
        self._inline: dict[int, KernelYaml] = {}
        self.examples: Axes = {}

    def axes(self, key: str, value: Any) -> Iterator[tuple[str, list[Any]]]:
        is_kernel = key == "kernel" or (key == "baseline" and isinstance(value, Mapping) and "op" in value)
        if isinstance(value, Mapping) and not is_kernel:
            for name, inner in value.items():
                yield from self.axes(key if _CHOSEN_BY.get(key) == name else f"{key}.{name}", inner)
        elif isinstance(value, str) and re.match(r"(glob|range)\(", value):
            yield from parse_axes([f"{key}={value}"], self._catalogue).items()
        else:
            yield key, [self._value(key, each) for each in self._listed(key, value)]

    def _listed(self, key: str, value: Any) -> list[Any]:
        is_shape = key == "size" and isinstance(value, tuple)
        is_numbers = isinstance(value, np.ndarray) and value.ndim == 1 and not key.startswith("inputs.")
        if is_shape or not (isinstance(value, list | tuple | range) or is_numbers):
            return [value]
        if not 0 < len(value) <= MAX_TRIALS:
            raise UsageError(f"the sweep over {key} has {len(value):,} values. Give it from 1 to {MAX_TRIALS:,}.")
        return list(value)

    def _value(self, key: str, value: Any) -> Any:
        if key in ("kernel", "baseline") and isinstance(value, Mapping):
            if id(value) not in self._inline:
                self._inline[id(value)] = inline_kernel(value, self._names)
                self.examples |= dict(self.axes("inputs", value.get("inputs", {}))) if key == "kernel" else {}
            return self._inline[id(value)]
        if key.startswith("inputs.") and is_array(value):
            return GivenArray("an array", on_host(value, key))
        if key == "size" and isinstance(value, tuple | list):
            return "x".join(map(str, value))
        value = plain(value)
        if key.startswith("inputs.") and isinstance(value, int | float):
            raise UsageError(f"{key} cannot be a number, or a list of them. Give an array, or 'constant({value})'.")
        takes_function = key in ("baseline", "figures") or key.startswith(("inputs.", "kernel."))
        if not (value is None or isinstance(value, str | int | float) or (callable(value) and takes_function)):
            remedy = (
                "Give an array, a generator or a file." if key.startswith("inputs.") else "Give a number, text or list."
            )
            raise UsageError(f"{key} cannot be a {type(value).__name__}. {remedy}")
        return value


def sweep_config(keywords: Mapping[str, Any]) -> SweepConfig:
    keys = dict(keywords)
    config_dir = keys.pop("config_dir", None)
    catalogue = Catalogue(None if config_dir is None else Path(config_dir))
    reader = _Reader(catalogue)
    axes = {name: values for key, value in keys.items() for name, values in reader.axes(key, value)}
    sizes = (
        {size for text in axes.get("kernel", ()) for size in catalogue.kernel(text).op.sizes} if reader.examples else ()
    )
    # A kernel's example arrays are its inputs, unless another size is asked for.
    return SweepConfig(axes if axes.keys() & {"size", *sizes} else reader.examples | axes, catalogue)


def as_call(function: str, keywords: Mapping[str, Any]) -> str:
    """The call as a sweep's record shows it."""

    def brief(value: Any) -> Any:
        if isinstance(value, Mapping):
            return "<dict>" if "op" in value else {key: brief(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return list(map(brief, value))
        return "<array>" if is_array(value) else as_plain_data(plain(value))

    shown = without_passwords({key: brief(value) for key, value in keywords.items()})
    return f"pipeline.{function}({', '.join(f'{key}={repr(value)[:_LONGEST_SHOWN]}' for key, value in shown.items())})"
