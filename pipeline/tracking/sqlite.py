"""Reads and writes the runs of a SQLite store as rows, with their artifacts in `mlartifacts` beside it.

MLflow's client takes seconds to import, spends ten to twenty times the CPU on a trial, and cannot say that artifacts
have moved. It still does all that depends on the release: see `database`. It also takes over entirely where the tables
are not those below, which are the same from MLflow 3.1 to 3.18. A test checks that both write the same rows.
"""

import os
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.tracking.artifacts import LocalArtifacts
from pipeline.tracking.backend import Backend, NewRun, Run, StoreError
from pipeline.tracking.database import artifact_root, open_with_client

_LOCKED_S = 20  # how long to wait for another writer; MLflow waits as long
_RUN_COLUMNS = "run_uuid, experiment_id, name, start_time, status, artifact_uri"
_TABLES = {
    "runs": f"{_RUN_COLUMNS}, end_time, lifecycle_stage, deleted_time, user_id, source_type, source_name, "
    "source_version, entry_point_name",
    "tags": "key, value, run_uuid",
    "params": "key, value, run_uuid",
    "metrics": "key, value, timestamp, step, is_nan, run_uuid",
    "latest_metrics": "key, value, timestamp, step, is_nan, run_uuid",
    "experiment_tags": "key, value, experiment_id",
}


def open_database(database: Path, writes: bool, progress: Callable[[int], None]) -> Backend:
    """`progress` is called before each step, with the bytes that it moves."""
    connection = sqlite3.connect(f"{database.as_uri()}?mode=rw", _LOCKED_S, uri=True)
    for table, columns in _TABLES.items():
        found = {name for (name,) in connection.execute("select name from pragma_table_info(?)", [table])}
        if found != set(columns.split(", ")):
            connection.close()
            return open_with_client(database, progress)
    backend = SqliteBackend(database, connection, progress)
    if writes and os.access(database, os.W_OK):
        backend.follow_move()
    return backend


class SqliteBackend:
    def __init__(self, database: Path, connection: sqlite3.Connection, progress: Callable[[int], None]) -> None:
        self._database, self._db, self._progress = database, connection, progress
        self._root = artifact_root(database)

    def follow_move(self) -> None:
        """MLflow's UI finds artifacts by absolute paths, which are stale once the store's folder has moved."""
        root, moved = self._root.as_uri(), []
        elsewhere = "select run_uuid from runs where artifact_uri != ? || '/' || run_uuid || '/artifacts'"
        for (run_id,) in self._db.execute(elsewhere, [root]).fetchall():
            with suppress(StoreError):
                folder = LocalArtifacts(self._root, run_id).folder
                if folder.is_dir():
                    moved.append((folder.as_uri(), run_id))
        stale = "artifact_location like 'file:%/mlartifacts' and artifact_location != :root"
        if moved or self._db.execute(f"select 1 from experiments where {stale}", {"root": root}).fetchall():
            with self._db:
                self._db.executemany("update runs set artifact_uri = ? where run_uuid = ?", moved)
                self._db.execute(f"update experiments set artifact_location = :root where {stale}", {"root": root})

    def _insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        places = ", ".join("?" for _ in _TABLES[table].split(","))
        self._db.executemany(f"insert or replace into {table} ({_TABLES[table]}) values ({places})", rows)

    def experiments(self) -> dict[str, str]:
        cursor = self._db.execute("select * from experiments where lifecycle_stage = 'active'")
        rows = (sqlite3.Row(cursor, row) for row in cursor.fetchall())
        # Later releases divide a store into workspaces, and their clients see the default one.
        return {
            str(row["experiment_id"]): row["name"] for row in rows if dict(row).get("workspace", "default") == "default"
        }

    def experiment(self, name: str) -> str:
        for number, known in self.experiments().items():
            if known == name:
                return number
        return open_with_client(self._database, self._progress).experiment(name)

    def tag_experiment(self, experiment: str, key: str, value: str) -> None:
        with self._db:
            self._insert("experiment_tags", [(key, value, experiment)])

    def _select(self, condition: str, values: Sequence[object]) -> list[Run]:
        """One statement reads the runs with their tags, so that another writer cannot come between them."""
        query = f"select {_RUN_COLUMNS}, key, value from runs left join tags using (run_uuid) where {condition}"
        runs: dict[str, Run] = {}
        for run_id, experiment, name, started, status, uri, key, value in self._db.execute(query, values):
            if run_id not in runs:
                runs[run_id] = Run(run_id, str(experiment), name or "", started or 0, status, {}, uri)
            runs[run_id].tags[key] = value or ""
        return list(runs.values())

    def run(self, run_id: str) -> Run:
        found = self._select("run_uuid = ?", [run_id])
        if not found:
            raise StoreError(f"there is no run {run_id}. Check the run id and tracking.uri.")
        return found[0]

    def runs(self, experiments: Sequence[str], tag: str, value: str | None = None) -> list[Run]:
        tagged = "select run_uuid from tags where key = ? and value = coalesce(?, value)"
        found = self._select(f"lifecycle_stage = 'active' and run_uuid in ({tagged})", [tag, value])
        wanted = set(experiments)
        return [run for run in found if run.experiment in wanted]

    def add(self, experiment: str, runs: Sequence[NewRun]) -> list[Run]:
        """One transaction for all, since each waits for the disk. The files come first, so that no run lacks them."""
        added = []
        for new in runs:
            run_id = uuid.uuid4().hex
            uri = LocalArtifacts(self._root, run_id).folder.as_uri()
            tags = new.tags | {"mlflow.runName": new.name}
            added.append(Run(run_id, experiment, new.name, new.started, new.status, tags, uri))
            self.upload(added[-1], new.files)
        with self._db:
            for run, new in zip(added, runs, strict=True):
                self._insert_run(run, new)
        return added

    def _insert_run(self, run: Run, new: NewRun) -> None:
        own = run.id, run.experiment, run.name, run.started, run.status, run.artifact_uri, new.ended
        self._insert("runs", [(*own, "active", None, "unknown", "UNKNOWN", "", "", "")])
        self._insert("tags", [(*item, run.id) for item in run.tags.items()])
        self._insert("params", [(*item, run.id) for item in new.params.items()])
        in_order = sorted(new.metrics, key=lambda metric: (metric.step, metric.timestamp, metric.value))
        latest = {metric.key: metric for metric in (*new.metrics, *in_order)}  # the first part keeps the keys' order
        for table, metrics in (("metrics", new.metrics), ("latest_metrics", list(latest.values()))):
            self._insert(table, [(*metric, False, run.id) for metric in metrics])

    def tag(self, runs: Sequence[Run], tags: Mapping[str, str | None]) -> None:
        with self._db:
            for key, value in tags.items():
                if value is None:
                    removed = [(key, run.id) for run in runs]
                    self._db.executemany("delete from tags where key = ? and run_uuid = ?", removed)
                else:
                    self._insert("tags", [(key, value, run.id) for run in runs])

    def end(self, run: Run, status: str, ended: int) -> None:
        with self._db:
            self._db.execute("update runs set status = ?, end_time = ? where run_uuid = ?", [status, ended, run.id])

    def delete(self, run: Run) -> None:
        with self._db:
            change = "update runs set lifecycle_stage = 'deleted', deleted_time = ? where run_uuid = ?"
            self._db.execute(change, [int(time.time() * 1e3), run.id])

    # Files are written only beside the database, since its paths may be stale, or lead anywhere if it is another's.

    def file_sizes(self, run: Run) -> dict[str, int]:
        return LocalArtifacts(self._root, run.id).sizes()

    def upload(self, run: Run, files: Mapping[str, Path]) -> None:
        self._progress(sum(path.stat().st_size for path in files.values()))
        artifacts = LocalArtifacts(self._root, run.id)
        artifacts.upload(files)
        if run.artifact_uri != artifacts.folder.as_uri():
            self.follow_move()

    def download(self, run: Run, folder: Path) -> None:
        artifacts = LocalArtifacts(self._root, run.id)
        if artifacts.folder.is_dir():
            self._progress(sum(artifacts.sizes().values()))
            artifacts.download(folder)
        else:  # earlier releases kept files wherever the experiment said
            open_with_client(self._database, self._progress).download(run, folder)
