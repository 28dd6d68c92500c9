"""Compiled kernels, kept by content and shared between processes."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from pipeline.results.storage import write_text
from pipeline.spec.files import digest_of


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuda-kernel-pipeline"


def _seal(folder: Path) -> str:
    return digest_of(b"".join(path.read_bytes() for path in sorted(folder.iterdir()) if path.name != "seal"))


def cached(key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. One that was interrupted or damaged fails its seal, and is built again."""
    folder = cache_root() / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "seal").is_file() or (folder / "seal").read_bytes() != _seal(folder).encode():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            write_text(folder / "seal", _seal(folder))
    return folder
