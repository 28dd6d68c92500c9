"""A SQLite store as a file. MLflow's client makes its tables and experiments, and migrates it."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import chdir, closing, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pipeline.system.cache import cached, digest_of
from pipeline.system.storage import replacing
from pipeline.tracking.store import sqlite_uri

if TYPE_CHECKING:
    from pipeline.tracking.client import ClientBackend


def artifact_root(database: Path) -> Path:
    return database.parent / "mlartifacts"


def is_empty(database: Path) -> bool:
    return not database.exists() or not database.stat().st_size


def _lock(database: Path) -> FileLock:
    """Two processes that create or migrate a database at once break it."""
    return FileLock(database.with_name(f".{database.name}.lock"))


def empty_database() -> Path:
    """A database with MLflow's tables and no runs. Making one takes seconds, so it is kept in the cache."""

    def build(folder: Path) -> None:
        from mlflow import MlflowClient
        from sqlalchemy import Engine, event

        def skip_syncs(connection: sqlite3.Connection, _: object) -> None:
            connection.execute("pragma synchronous=off")

        # MLflow's migrations would wait for the disk hundreds of times, and the cache notices a damaged entry.
        event.listen(Engine, "connect", skip_syncs)
        try:
            with chdir(folder):  # MLflow keeps one connection for each URI, so this one is unlike a store's
                MlflowClient("sqlite:///empty.db").search_experiments(max_results=1)
        finally:
            event.remove(Engine, "connect", skip_syncs)

    return cached(digest_of(f"an empty database of MLflow {version('mlflow')}"), build) / "empty.db"


def create(database: Path) -> None:
    """Makes the database appear whole or not at all, unless another process is quicker."""
    template = empty_database()
    database.parent.mkdir(parents=True, exist_ok=True)
    with _lock(database):
        if not is_empty(database):
            return
        for suffix in ("-journal", "-wal", "-shm"):  # SQLite would apply what a removed database left behind
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        with replacing(database) as partial:
            shutil.copyfile(template, partial)
            with closing(sqlite3.connect(partial)) as connection, connection:  # MLflow's Default points into the cache
                connection.execute("update experiments set artifact_location = ?", [artifact_root(database).as_uri()])
            with partial.open("rb") as written:
                os.fsync(written.fileno())


def open_with_client(database: Path, progress: Callable[[int], None]) -> "ClientBackend":
    from pipeline.tracking.client import ClientBackend  # MLflow is slow to import

    is_writable = os.access(database.parent, os.W_OK)
    with chdir(database.parent), _lock(database) if is_writable else nullcontext():
        return ClientBackend(sqlite_uri(database), progress, artifact_root(database))
