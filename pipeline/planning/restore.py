"""The configuration that plans a stored trial again."""

import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.code.files import read_text, read_yaml
from pipeline.code.snapshot import write_files
from pipeline.data.table import Table
from pipeline.errors import UsageError
from pipeline.results.record import Result
from pipeline.schema.dtypes import DTYPES
from pipeline.system.cache import cached, digest_of


@dataclass(frozen=True)
class Restored:
    config: dict[str, Any]  # its kernel, baseline and functions are paths into the unpacked archive
    tables: Mapping[tuple[str, str], Table]


def restore(trial: Path) -> Restored:
    config, result, packed = read_yaml(trial / "config.yaml"), Result.load(trial), trial / "sources.zip"
    config["device"] = "cpu" if result.emulated else "cuda"
    if not packed.exists():
        return Restored(config | {"kernel": str(_recover(trial, result.kernel, config["kernel"]))}, {})
    try:
        with zipfile.ZipFile(packed) as archive:
            root = cached(digest_of(packed.read_bytes()), archive.extractall)
    except zipfile.BadZipFile:
        raise UsageError(f"{packed} is damaged. Use another copy of the trial, such as MLflow's.") from None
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
    for step in kernel["steps"]:
        file, _, symbol = (step.get("launch") or step["call"]).partition(":")
        if step.get("call") and Path(file).name in files:
            step["call"] = f"{Path(file).name}:{symbol}"
        within_stub = rf'(?s)(#line 1 ".*)\n#line 1 "the launch in the YAML"\n[^\n]*&{symbol}\b'
        for unit in trial.glob("source*.cu"):
            if found := re.search(within_stub, read_text(unit)):
                files[unit.name], step["launch"] = found[1].encode(), f"{unit.name}:{symbol}"
    text = json.dumps(kernel)
    for file in {*re.findall(r'"([^"]+\.py):', text)} - files.keys():
        if Path(file).is_file():
            text = text.replace(f'"{file}:', json.dumps(f"{Path(file).resolve()}:")[:-1])
    files[f"{name}.yaml"] = text.encode()
    return cached(digest_of(repr(files)), lambda folder: write_files(folder, files)) / f"{name}.yaml"
