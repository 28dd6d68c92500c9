"""Compiled kernels and unpacked sources, kept by content and shared between processes."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from pipeline.errors import UsageError
from pipeline.system import cache_limit

_ELSEWHERE = "Choose a folder that you can write to, for example with: export XDG_CACHE_HOME=$PWD/.cache"


def digest_of(data: str | bytes) -> str:
    return hashlib.sha256(data.encode(errors="surrogateescape") if isinstance(data, str) else data).hexdigest()[:16]


def cache_root() -> Path:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuda-kernel-pipeline"
    except RuntimeError:
        raise UsageError(f"there is no home folder to keep compiled kernels in. {_ELSEWHERE}") from None


def writable_folder(*names: str) -> Path:
    """Makes a folder in the cache, or says how to move the cache."""
    folder = cache_root().joinpath(*names)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cause = "" if os.access(folder, os.W_OK) else "it is read-only"
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # the sweep has its own answer to a full disk
            raise
        cause = f"{error.strerror}: {error.filename}"
    if cause:
        raise UsageError(f"compiled kernels cannot be kept in {cache_root()} ({cause}). {_ELSEWHERE}")
    return folder


def _seal(folder: Path) -> bytes:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.parent.name != "__pycache__")
    return digest_of(b"".join(path.read_bytes() for path in paths if path != folder / "seal")).encode()


def cached(key: str, build: Callable[[Path], None], is_current: Callable[[Path], bool] = lambda folder: True) -> Path:
    """Returns a folder that `build` has filled, now or earlier.

    One key may have several entries, of which `is_current` picks one. An entry never changes, since another process
    may be using it. One that was interrupted or damaged fails its seal, and is built again.
    """
    entries = writable_folder("entries", key)
    root = entries.parents[1]
    cache_limit.enrol(root)
    with FileLock(entries / "lock"):
        entries.mkdir(exist_ok=True)  # it may have been trimmed away just now
        os.utime(entries)
        for folder in filter(Path.is_dir, entries.iterdir()):
            if not (folder / "seal").is_file() or (folder / "seal").read_bytes() != _seal(folder):
                shutil.rmtree(folder, ignore_errors=True)
            elif is_current(folder):
                return folder
        folder = entries / secrets.token_hex(4)
        folder.mkdir()
        try:
            build(folder)
        finally:
            cache_limit.count(root, entries)
        (folder / "seal").write_bytes(_seal(folder))
    return folder
