"""Reads an experiment's YAML through Hydra, which follows its `defaults` list."""

import re
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.code.files import CONF, read_text, read_yaml
from pipeline.errors import UsageError
from pipeline.planning.catalogue import Catalogue
from pipeline.system.storage import write_text


@dataclass(frozen=True)
class Experiment:
    config: dict[str, Any]  # before the command line
    grids: list[dict[str, Any]]  # each key's values, as the file writes them
    folders: tuple[Path, ...] = ()  # its own, where the files that it names may be


def no_experiment() -> Experiment:
    config = read_yaml(CONF / "config.yaml")
    for choice in config.pop("defaults")[1:]:
        config |= {group: name for group, name in choice.items() if name}
    config["tracking"]["experiment"] = "kernels"
    return Experiment(config, config.pop("grids"))


def read_experiment(name: str, catalogue: Catalogue) -> Experiment:
    path = catalogue.find("experiment", name)
    try:
        config = _composed(path, catalogue)
        hydra = config.pop("hydra")
        if isinstance(config["kernel"], dict):
            text = catalogue.text(hydra["runtime"]["choices"]["kernel"])
            merged = OmegaConf.to_container(OmegaConf.merge(text.content, config["kernel"]))
            config["kernel"] = catalogue.changed(text, cast(dict[str, Any], merged))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise UsageError(f"experiment={name}: {' '.join(str(error).split())[:400]}") from None
    if isinstance(config["tracking"], dict):
        config["tracking"]["experiment"] = config["tracking"]["experiment"] or path.stem
    grids = config.pop("grids")
    if not (grids and isinstance(grids, list) and all(isinstance(grid, dict) for grid in grids)):
        raise UsageError(f"experiment={name}: write `grids` as a list of {{key: values}}.")
    common = hydra["sweeper"]["params"] or {}
    return Experiment(config, [common | grid for grid in grids], (path.parent,))


def _composed(path: Path, catalogue: Catalogue) -> dict[str, Any]:
    """Hydra's own entry points refuse to run inside a user's Hydra app, so this uses its loader directly."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        search_path = create_config_search_path(folder)
        for place in catalogue.folders:
            search_path.prepend("pipeline", f"file://{place}", anchor=SearchPathQuery(provider="schema"))
        _write_stand_ins(Path(folder), path, catalogue)
        loader = ConfigLoaderImpl(search_path)
        composed = loader.load_configuration("config", ["experiment=chosen"], RunMode.RUN, from_shell=False)
    return cast(dict[str, Any], OmegaConf.to_container(composed))


def _write_stand_ins(folder: Path, path: Path, catalogue: Catalogue) -> None:
    """Gives Hydra clean copies of the user's files, each within the limits and with a header that Hydra knows.

    The kernels are empty, since Hydra would take a kernel's `defaults` for its own.
    """
    (folder / "config.yaml").write_bytes((CONF / "config.yaml").read_bytes())
    (folder / "kernel").mkdir()
    for name in catalogue.names("kernel"):
        write_text(folder / "kernel" / f"{name}.yaml", "{}")
    own = {file.relative_to(place): file for place in catalogue.folders[1:] for file in place.glob("*/*.yaml")}
    unused = {name: file for name, file in own.items() if name.parts[0] != "kernel" and not (CONF / name).exists()}
    unused |= {Path("experiment", file.name): file for file in path.parent.glob("*.yaml")}  # it may build on these
    waiting = [(Path("experiment/chosen.yaml"), path)]
    while waiting:
        copy, source = waiting.pop()
        content = read_yaml(source)
        is_experiment = copy.parts[0] == "experiment"
        header = ["# @package _global_"] if is_experiment else re.findall(r"(?m)^# *@package .*", read_text(source))
        (folder / copy.parent).mkdir(exist_ok=True)
        write_text(folder / copy, "\n".join([*header, OmegaConf.to_yaml(content)]))
        for group, name in _named_in(content.get("defaults"), copy.parts[0]):
            other = Path(group, f"{name.removesuffix('.yaml')}.yaml")
            if other in unused:
                waiting.append((other, unused.pop(other)))


def _named_in(defaults: object, own_group: str) -> Iterator[tuple[str, str]]:
    """The group and the name of each file in a `defaults` list, whose entries are `name` or `override /group: name`."""
    for entry in defaults if isinstance(defaults, list) else ():
        for key, name in entry.items() if isinstance(entry, dict) else [(own_group, entry)]:
            group, _, stem = f"{re.split('[ /]', str(key))[-1]}/{name}".rpartition("/")
            yield group.rpartition("/")[2], stem
