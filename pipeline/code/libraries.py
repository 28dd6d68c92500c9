"""Tells installed Python libraries, which count by version, from a user's own modules, which count by content."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from pipeline.code.files import KERNELS, PACKAGE

_STANDARD = tuple({os.path.realpath(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")})


@cache
def is_library_folder(folder: str) -> bool:
    path = Path(os.path.realpath(folder))
    if path.is_relative_to(KERNELS):  # built-in kernels are treated as a user's are
        return False
    if path == PACKAGE or str(path) in _STANDARD or path.name in ("site-packages", "dist-packages"):
        return True
    if folder in sys.path and any(path.glob("*.dist-info")):  # as `pip install --target` leaves it
        return True
    # A package with compiled parts, such as a PyTorch that was built in place, cannot be imported twice.
    if (path / "__init__.py").exists() and any(path.glob(f"*{EXTENSION_SUFFIXES[0]}")):
        return True
    return path != path.parent and is_library_folder(str(path.parent))


def library_versions(modules: Iterable[str]) -> dict[str, str]:
    """The installed release behind each of these top-level modules, found without importing it."""
    versions = {}
    for name in sorted(set(modules) - sys.stdlib_module_names - {"pipeline"}):
        for folder in map(Path, sys.path):
            if (folder / name).is_dir() or (folder / f"{name}.py").is_file():
                # The distribution of `cupy` is named like cupy_cuda13x.
                found = sorted(folder.glob(f"{name}-*.dist-info")) or sorted(folder.glob(f"{name}_*.dist-info"))
                if found:
                    versions[name] = " ".join(path.stem.rpartition("-")[2] for path in found)
                    break
    return versions
