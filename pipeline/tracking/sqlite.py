"""Keeps a SQLite store from waiting for the disk several times for each trial, which can take longer than the trial."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

_LOCAL_DISKS = ("ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "tmpfs")  # a write-ahead log is unsafe on a network


@contextmanager
def syncing(level: str) -> Iterator[None]:
    """For the connections that MLflow makes meanwhile."""
    from sqlalchemy import Engine, event

    def configure(connection: Any, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            connection.execute(f"pragma synchronous={level}")

    event.listen(Engine, "connect", configure)
    try:
        yield
    finally:
        event.remove(Engine, "connect", configure)


def _set_journal(database: Path, mode: str, patience: float) -> bool:
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database, patience)) as connection:
        return bool(connection.execute(f"pragma journal_mode={mode}").fetchone() == (mode,))
    return False


def _is_local(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    return bool(mounts) and max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype in _LOCAL_DISKS


@contextmanager
def wal_mode(database: Path | None) -> Iterator[None]:
    """A power cut may then lose the last trials, which `sync` restores, but cannot damage the store."""
    if not (database and _is_local(database) and _set_journal(database, "wal", 5)):
        yield
        return
    try:
        with syncing("normal"):
            yield
    finally:
        _set_journal(database, "delete", 0)  # one file again, unless another sweep is still writing
