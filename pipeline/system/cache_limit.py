"""Keeps the cache under its size limit, by removing the entries that were used longest ago.

A process relies on an entry for as long as it lives. So each keeps a locked file in `users/`, and an entry that was
used after the oldest of those was made stays, whatever the limit.
"""

import atexit
import fcntl
import math
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import UsageError

VARIABLE, _DEFAULT_MIB = "PIPELINE_CACHE_MIB", 2048
_TALLY = "sizes"  # a line for each entry that was added, which saves measuring them all in every process
_KEPT_SHARE = 0.8  # of the limit, so that the next few entries do not start another search


def limit_bytes() -> float:
    text = os.environ.get(VARIABLE) or str(_DEFAULT_MIB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 2**20
    raise UsageError(f"{VARIABLE}={text} is no size. Give a number of MiB, such as {_DEFAULT_MIB}.")


def _size_on_disk(folder: Path) -> int:
    total = 0
    for path in (folder, *folder.rglob("*")):
        with suppress(OSError):
            total += path.lstat().st_blocks * 512
    return total


def count(root: Path, entry: Path) -> None:
    with suppress(OSError), (root / _TALLY).open("a") as tally:
        tally.write(f"{_size_on_disk(entry)}\n")


@cache
def enrol(root: Path) -> None:
    """Makes this process a user of the cache. It trims the cache now, in case the last user was killed, and at exit."""
    limit, process = limit_bytes(), os.getpid()
    trim(root, limit)
    (root / "users").mkdir(exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=root)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    mark = Path(name).rename(root / "users" / Path(name).name)  # only now, or it could be taken for a dead one's

    @atexit.register
    def leave() -> None:
        if os.getpid() == process:
            with suppress(OSError):
                mark.unlink()
                trim(root, limit)


def _oldest_user(root: Path) -> float:
    """When the oldest living user began."""
    oldest = math.inf
    for mark in root.glob("users/*"):
        with suppress(OSError), mark.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                mark.unlink()
            except BlockingIOError:
                oldest = min(oldest, mark.stat().st_mtime)
    return oldest


def trim(root: Path, limit: float) -> None:
    with suppress(OSError, Timeout):  # another process is at it, or the disk has trouble that the sweep will report
        if sum(int(word) for word in (root / _TALLY).read_bytes().split() if word.isdigit()) > limit:
            with FileLock(root / "trimming", timeout=0):
                _remove_oldest(root, _KEPT_SHARE * limit)


def _remove_oldest(root: Path, kept_bytes: float) -> None:
    in_use_since = _oldest_user(root)
    keys = sorted((key.stat().st_mtime, _size_on_disk(key), key) for key in (root / "entries").iterdir())
    total = sum(size for _, size, _ in keys)
    for used, size, key in keys:
        if total <= kept_bytes or used >= in_use_since:
            break
        if key.stat().st_mtime == used:
            with suppress(Timeout), FileLock(key / "lock", timeout=0):
                shutil.rmtree(key, ignore_errors=True)
                total -= size
    (root / _TALLY).write_text(f"{total}\n")
