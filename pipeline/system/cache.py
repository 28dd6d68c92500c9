"""Compiled kernels and unpacked sources, kept by content and shared between processes."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def digest_of(data: str | bytes) -> str:
    return hashlib.sha256(data.encode(errors="surrogateescape") if isinstance(data, str) else data).hexdigest()[:16]


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuda-kernel-pipeline"


def _seal(folder: Path) -> bytes:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.parent.name != "__pycache__")
    return digest_of(b"".join(path.read_bytes() for path in paths if path != folder / "seal")).encode()


def cached(key: str, build: Callable[[Path], None], is_current: Callable[[Path], bool] = lambda folder: True) -> Path:
    """Returns a folder that `build` has filled, now or earlier.

    One key may have several entries, of which `is_current` picks one. An entry never changes, since another process
    may be using it. One that was interrupted or damaged fails its seal, and is built again.
    """
    entries = cache_root() / "entries" / key
    entries.mkdir(parents=True, exist_ok=True)
    with FileLock(entries / "lock"):
        for folder in filter(Path.is_dir, entries.iterdir()):
            if not (folder / "seal").is_file() or (folder / "seal").read_bytes() != _seal(folder):
                shutil.rmtree(folder, ignore_errors=True)
            elif is_current(folder):
                return folder
        folder = entries / secrets.token_hex(4)
        folder.mkdir()
        build(folder)
        (folder / "seal").write_bytes(_seal(folder))
    return folder
