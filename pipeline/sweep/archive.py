"""A trial's `sources.zip`: its kernel's YAML and all the code that it names, from which it can be planned again."""

import copy
import io
import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pipeline.data.table import Table
from pipeline.results.record import Result
from pipeline.spec.cache import cached, digest_of
from pipeline.spec.definition import Definition
from pipeline.spec.dtypes import DTYPES, Array
from pipeline.spec.errors import UsageError
from pipeline.spec.files import KERNELS, Function, find_function, find_source, read_text, read_yaml
from pipeline.spec.plan import Problem, Stored
from pipeline.spec.snapshot import Snapshot, headers_in, write_files


@dataclass
class _Packer:
    """Gives each piece of code a place in the archive, and returns what a YAML in there must call it."""

    folders: tuple[Path, ...]
    files: dict[str, bytes] = field(default_factory=dict)

    def _add(self, snapshot: Snapshot) -> str:
        place = f"code/{snapshot.digest}"
        self.files |= {f"{place}/{name}": content for name, content in snapshot.files.items()}
        return f"../{place}"

    def function(self, function: Function) -> str:
        path, symbol = function.path, function.symbol
        if path.is_relative_to(KERNELS) and b"from pipeline" in function.snapshot.files[path.name]:
            return f"{path.relative_to(KERNELS)}:{symbol}"  # it uses private modules, so it must be of the same release
        return f"{self._add(function.snapshot)}/{path.name}:{symbol}"

    def _python(self, text: str, *folders: Path) -> str:
        return self.function(find_function(text, *folders)) if re.search(r"\.py:\w+$", text) else text

    def _step(self, step: dict[str, Any], folder: Path) -> None:
        if step.get("call"):
            step["call"] = self._python(step["call"], folder)
            return
        source, symbol = find_source(step["launch"], folder)
        step["launch"] = f"{self._add(Snapshot(folder, {'kernel.cu': source.encode()}))}/kernel.cu:{symbol}"
        if flags := step.get("flags"):
            step["flags"] = [f"-I{self._add(headers_in(folder / f[2:]))}" if f.startswith("-I") else f for f in flags]

    def kernel(self, role: str, definition: Definition) -> str:
        content = copy.deepcopy(definition.content)
        folder, op_folder = definition.path.parent, definition.op_path.parent
        op = content["op"]
        op |= {key: self._python(op[key], op_folder) for key in ("reference", "expect") if op.get(key)}
        for generators in (op.get("generators", {}), *op.get("probes", {}).values()):
            generators |= {name: self._python(text, op_folder, *self.folders) for name, text in generators.items()}
        if content.get("defaults"):
            content["defaults"] = self._python(content["defaults"], folder)
        for step in content["steps"]:
            self._step(step, folder)
        self.files[name := f"{role}/{definition.name}.yaml"] = yaml.safe_dump(content, sort_keys=False).encode()
        return name


def pack(
    kernel: Definition,
    baseline: Definition | None,
    figures: Function | None,
    problem: Problem,
    folders: tuple[Path, ...],
) -> bytes:
    generators = tuple((name, source) for name, source in problem.sources.items() if isinstance(source, Function))
    stored = tuple(
        (problem.inputs[name], source.digest, source.label)
        for name, source in problem.sources.items()
        if isinstance(source, Stored)
    )
    return _pack(kernel, baseline, figures, generators, stored, folders)


@lru_cache(256)
def _pack(
    kernel: Definition,
    baseline: Definition | None,
    figures: Function | None,
    generators: tuple[tuple[str, Function], ...],
    stored: tuple[tuple[Array, str, str], ...],
    folders: tuple[Path, ...],
) -> bytes:
    packer = _Packer(folders)
    index = {
        "kernel": packer.kernel("kernel", kernel),
        "baseline": baseline and packer.kernel("baseline", baseline),
        "figures": figures and packer.function(figures),
        "generators": {name: packer.function(function) for name, function in generators},
        "files": {array.name: [label, digest, array.dtype.name, array.shape] for array, digest, label in stored},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {**packer.files, "index.json": json.dumps(index).encode()}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@dataclass(frozen=True)
class Restored:
    config: dict[str, Any]  # its kernel, baseline and functions are paths into the unpacked archive
    tables: Mapping[tuple[str, str], Table]


def restore(trial: Path) -> Restored:
    config, result = read_yaml(trial / "config.yaml"), Result.load(trial)
    config["device"] = "cpu" if result.emulated else "cuda"
    if not (trial / "sources.zip").exists():
        return Restored(config | {"kernel": str(_recover(trial, result.kernel, config["kernel"]))}, {})
    try:
        with zipfile.ZipFile(trial / "sources.zip") as archive:
            root = cached(digest_of((trial / "sources.zip").read_bytes()), archive.extractall)
    except zipfile.BadZipFile:
        raise UsageError(
            f"{trial / 'sources.zip'} is damaged. Use another copy of the trial, such as MLflow's."
        ) from None
    index = json.loads((root / "index.json").read_text())

    def absolute(reference: str | None) -> str | None:
        return f"{root}{reference[2:]}" if reference and reference.startswith("../") else reference

    config |= {role: index[role] and str(root / index[role]) for role in ("kernel", "baseline")}
    config["figures"] = absolute(index["figures"])
    config["inputs"] |= {name: absolute(reference) for name, reference in index["generators"].items()}
    tables = {}
    for name, (label, digest, dtype, shape) in index["files"].items():
        if not (path := trial.resolve().parents[1] / "inputs" / f"{digest}.npy").exists():
            raise UsageError(f"the values of {label} should be in {path}. Copy the sweep's whole folder.")
        values = np.load(path).view(DTYPES[dtype].numpy).reshape(shape)
        config["inputs"][name], tables[name, label] = label, Table(Path(label), values)
    return Restored(config, tables)


def _recover(trial: Path, name: str, kernel: dict[str, Any]) -> Path:
    """Format 1 stored only the code of the steps. Any other is looked for in the current folder."""
    files = {path.name: path.read_bytes() for path in trial.glob("*.py")}
    units = {path.name: read_text(path) for path in trial.glob("source*.cu")}
    for step in kernel["steps"]:
        file, _, symbol = (step.get("launch") or step["call"]).partition(":")
        if step.get("call") and Path(file).name in files:
            step["call"] = f"{Path(file).name}:{symbol}"
        for unit, text in units.items():
            if found := re.search(
                rf'(#line 1 ".*)\n#line 1 "the launch in the YAML"\n[^\n]*&{symbol}\b', text, re.DOTALL
            ):
                files[unit], step["launch"] = found[1].encode(), f"{unit}:{symbol}"

    def here(reference: re.Match[str]) -> str:
        return (
            json.dumps(str(Path.cwd() / reference[1]))[:-1]
            if Path(reference[1]).is_file() and reference[1] not in files
            else reference[0]
        )

    files[f"{name}.yaml"] = re.sub(r'"([^"]+\.py)(?=:)', here, json.dumps(kernel)).encode()
    return cached(digest_of(repr(files)), lambda folder: write_files(folder, files)) / f"{name}.yaml"
