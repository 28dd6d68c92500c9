"""A trial's `sources.zip`: its kernel's YAML and all the code that it names, from which it can be planned again."""

import copy
import io
import json
import re
import zipfile
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from pipeline.code.files import KERNELS, Function, find_function, find_source
from pipeline.code.snapshot import Snapshot, headers_in
from pipeline.planning.definition import Definition
from pipeline.schema.dtypes import Array
from pipeline.schema.plan import Problem, StoredInput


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
        content |= {
            key: self._python(content[key], folder) for key in ("defaults", "derive", "choose") if key in content
        }
        for step in content.get("steps", []):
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
        if isinstance(source, StoredInput)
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
