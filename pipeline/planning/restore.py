"""The configuration that plans a stored trial again, in each format that has been written."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.code.archive import opened, original_path, stored_files
from pipeline.code.files import read_text, read_yaml
from pipeline.code.snapshot import Snapshot, write_files
from pipeline.code.sources import Sources
from pipeline.errors import UsageError
from pipeline.planning.definition import KernelYaml
from pipeline.planning.problems import GivenArray
from pipeline.planning.shape_table import NamedShape
from pipeline.results.folder import Damaged, files_in
from pipeline.results.record import Result
from pipeline.schema.dtypes import DTYPES
from pipeline.system.cache import cached, digest_of


@dataclass(frozen=True)
class Restored:
    config: dict[str, Any]  # its kernel, baseline, functions and arrays are the stored ones
    folders: tuple[Path, ...] = ()  # where the sweep looked for functions


def restore(trial: Path) -> Restored:
    result, packed = Result.load(trial), trial / "sources.zip"
    config = _whole_config(trial / "config.yaml", result)
    config["device"] = "cpu" if result.emulated else "cuda"
    if result.shape_name:
        config["size"] = NamedShape(result.size, result.shape_name)
    if not packed.exists():
        return Restored(config | {"kernel": _format_1(trial, result.kernel, config["kernel"])})
    with opened(packed) as archive:  # any key that is missing or of the wrong kind is reported as damage
        index = json.loads(archive.read("index.json"))
        config["inputs"] |= {name: _stored_array(_inputs(trial), *file) for name, file in index["files"].items()}
        if "format" in index:
            return _format_3(config, index, _sources(trial, index))
        return _format_2(config, index, {name: archive.read(name) for name in archive.namelist()})


def _whole_config(path: Path, result: Result) -> dict[str, Any]:
    """Refuses a file that is cut short, since the defaults would stand in for its last keys unnoticed."""
    config = read_yaml(path)
    has_groups = all(isinstance(config.get(key), dict) for key in ("kernel", "inputs", "tracking", "timing"))
    params = result.params.keys() & (config["kernel"].get("params") or {}) if has_groups else set()  # they come last
    if not (has_groups and params <= config.keys() and read_text(path).endswith("\n")):
        raise UsageError(
            f"{path} is damaged: it lacks some of its keys. Use another copy of the trial, such as MLflow's."
        )
    return config


def stored_kernel(trial: Path) -> KernelYaml | str:
    """The trial's kernel alone, which can be loaded even if its reference was a callable."""
    if (trial / "sources.zip").exists():
        with opened(trial / "sources.zip") as archive:
            index = json.loads(archive.read("index.json"))
            if "format" in index:
                return _kernel(index["kernel"], _sources(trial, index))
    return restore(trial).config["kernel"]


def _stored_array(inputs: Path, label: str, digest: str, dtype: str, shape: list[int]) -> GivenArray:
    path = inputs / f"{Path(digest).name}.npy"
    if not path.is_file():
        raise UsageError(f"the values of {label} should be in {path}. Copy the sweep's whole folder.")
    try:
        return GivenArray(label, np.load(path).view(DTYPES[dtype].numpy).reshape(shape))
    except (ValueError, EOFError):
        raise UsageError(f"{path} is damaged. Use another copy of the sweep, such as MLflow's.") from None


def _inputs(trial: Path) -> Path:
    inputs = trial.resolve().parents[1] / "inputs"
    try:
        files_in(inputs)
    except Damaged as error:
        raise UsageError(f"{error}. If you trust it, put a copy of its target in its place.") from None
    return inputs


def _sources(trial: Path, index: Mapping[str, Any]) -> Sources:
    files = stored_files(trial, _inputs(trial))
    return Sources(Snapshot(files.files, (*files.search, *map(original_path, index["search"]))))


def _kernel(entry: Mapping[str, Any], sources: Sources) -> KernelYaml:
    path, op_path = Path(original_path(entry["path"])), Path(original_path(entry["op_path"]))
    chosen = {name: _kernel(other, sources) for name, other in entry["chosen"].items()}
    return KernelYaml(path, entry["content"], str(entry["name"]), op_path, sources, chosen)


def _format_3(config: dict[str, Any], index: Mapping[str, Any], sources: Sources) -> Restored:
    """The files are stored under their own paths, and stand in for the disk."""
    if index["callables"]:
        raise UsageError(
            f"{index['callables'][0]} was given to this trial as a Python callable, and those are never stored, "
            "since loading a pickle runs code. Run the same Python again, or give it as FILE.py:FUNCTION."
        )

    def function(file: str, symbol: str) -> str:
        return f"{original_path(file)}:{symbol}"

    config |= {role: _kernel(index[role], sources) if role in index else None for role in ("kernel", "baseline")}
    if index.get("baseline") == index["kernel"]:
        config["baseline"] = config["kernel"]
    config["figures"] = index["figures"] and function(*index["figures"])
    config["inputs"] |= {name: function(*reference) for name, reference in index["generators"].items()}
    return Restored(config, tuple(Path(original_path(name)) for name in index["folders"]))


def _unpacked(files: Mapping[str, bytes]) -> Path:
    return cached(digest_of(repr(files)), lambda folder: write_files(folder, files))


def _format_2(config: dict[str, Any], index: Mapping[str, Any], files: Mapping[str, bytes]) -> Restored:
    """The archive is a small project, whose YAML names its code by relative paths."""
    root = _unpacked(files)

    def absolute(reference: str | None) -> str | None:
        return f"{root}{reference[2:]}" if reference and reference.startswith("../") else reference

    for role in ("kernel", "baseline"):
        if index[role] and index[role] not in files:
            raise ValueError(f"it lacks {index[role]!r}")
        config[role] = index[role] and str(root / index[role])
    config["figures"] = absolute(index["figures"])
    config["inputs"] |= {name: absolute(reference) for name, reference in index["generators"].items()}
    return Restored(config)


def _format_1(trial: Path, name: str, kernel: dict[str, Any]) -> KernelYaml:
    """Only the code of the steps was stored. Any other is looked for in the current folder."""
    files = {path.name: path.read_bytes() for path in trial.glob("*.py")}
    for step in kernel["steps"]:
        file, _, symbol = (step.get("launch") or step["call"]).partition(":")
        if step.get("call") and Path(file).name in files:
            step["call"] = f"{Path(file).name}:{symbol}"
        within_stub = rf'(?s)(#line 1 ".*)\n#line 1 "the launch in the YAML"\n[^\n]*&{re.escape(symbol)}\b'
        for unit in trial.glob("source*.cu"):
            if found := re.search(within_stub, read_text(unit)):
                files[unit.name], step["launch"] = found[1].encode(), f"{unit.name}:{symbol}"
    text = json.dumps(kernel)
    for file in {*re.findall(r'"([^"]+\.py):', text)} - files.keys():
        if Path(file).is_file():
            text = text.replace(f'"{file}:', json.dumps(f"{Path(file).resolve()}:")[:-1])
    return KernelYaml(_unpacked(files) / "kernel.yaml", json.loads(text), name)
