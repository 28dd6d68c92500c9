"""A store that is reached through MLflow's client: a server, Databricks, or a database."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path

from pipeline.tracking.artifacts import LocalArtifacts
from pipeline.tracking.backend import NewRun, Run, StoreError, UnusableExperiment

_EXPERIMENTS_AT_ONCE = 100  # Databricks searches no more in one request
_LATEST_RUNS = 500
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI asks, in a box that hides the list


def _as_run(run: entities.Run) -> Run:
    info = run.info
    started, tags = info.start_time or 0, run.data.tags
    return Run(info.run_id, str(info.experiment_id), info.run_name, started, info.status, tags, info.artifact_uri)


def _local_artifacts(run: Run) -> LocalArtifacts | None:
    """A store may keep artifacts on a file system that it shares with this machine, but only in a run's own folder."""
    if urlsplit(run.artifact_uri).scheme not in ("", "file"):
        return None
    folder = Path(local_file_uri_to_path(run.artifact_uri))
    if folder.parts[-2:] != (run.id, "artifacts"):
        raise StoreError(
            f"it puts the files of the run {run.id} in {folder}, which is not the run's. Use another store."
        )
    return LocalArtifacts(folder.parents[1], run.id)


class ClientBackend:
    def __init__(self, uri: str, progress: Callable[[int], None], artifacts: Path | None = None) -> None:
        """`progress` is called before each request, with the bytes that it moves. New experiments use `artifacts`."""
        self._artifacts = artifacts.as_uri() if artifacts else None
        self._mlflow, self._progress = MlflowClient(uri), progress

    def _client(self, size: int = 0) -> MlflowClient:
        """The client, for one request."""
        self._progress(size)
        return self._mlflow

    def _pages(self, search: Callable[..., Any], *arguments: object) -> Iterator[Any]:
        token = None
        while True:
            self._progress(0)
            page = search(*arguments, page_token=token)
            yield from page
            if not page or not (token := page.token):
                return

    def experiments(self) -> dict[str, str]:
        return {str(found.experiment_id): found.name for found in self._pages(self._mlflow.search_experiments)}

    def experiment(self, name: str) -> str:
        found = self._client().get_experiment_by_name(name)
        if not found:
            try:
                return str(self._client().create_experiment(name, self._artifacts, _KIND))
            except MlflowException as error:
                found = self._client().get_experiment_by_name(name)
                if not found:  # another sweep may have been quicker
                    raise UnusableExperiment(f"the experiment {name!r} cannot be created: {error}") from None
        if found.lifecycle_stage != "active":
            raise UnusableExperiment(f"the experiment {name!r} is deleted.")
        return str(found.experiment_id)

    def tag_experiment(self, experiment: str, key: str, value: str) -> None:
        self._client().set_experiment_tag(experiment, key, value)

    def run(self, run_id: str) -> Run:
        return _as_run(self._client().get_run(run_id))

    def runs(self, experiments: Sequence[str], tag: str, value: str | None = None) -> list[Run]:
        if value and ("'" in value or "\\" in value):
            raise StoreError(f"{value!r} is not an id. Mend it in sweep.json, or delete that file.")
        found: list[entities.Run] = []
        for start in range(0, len(experiments), _EXPERIMENTS_AT_ONCE):
            some = list(experiments[start : start + _EXPERIMENTS_AT_ONCE])
            if value is None:
                latest: dict[str, Any] = {"order_by": ["start_time DESC"], "max_results": _LATEST_RUNS}
                found += self._client().search_runs(some, f"tags.`{tag}` != ''", **latest)
            else:
                found += self._pages(self._mlflow.search_runs, some, f"tags.`{tag}` = '{value}'")
        return list(map(_as_run, found))

    def add(self, experiment: str, runs: Sequence[NewRun]) -> list[Run]:
        added = []
        for new in runs:
            run = _as_run(self._client().create_run(experiment, new.started, new.tags, new.name))
            self.upload(run, new.files)  # before the metrics, since an upload first reads back all that the run holds
            if new.metrics or new.params:
                metrics = [entities.Metric(*metric) for metric in new.metrics]
                self._client().log_batch(run.id, metrics, [entities.Param(*item) for item in new.params.items()])
            if new.ended is not None:
                self.end(run, new.status, new.ended)
            added.append(replace(run, status=new.status))
        return added

    def tag(self, runs: Sequence[Run], tags: Mapping[str, str | None]) -> None:
        kept = [entities.RunTag(key, value) for key, value in tags.items() if value is not None]
        for run in runs:
            self._client().log_batch(run.id, tags=kept)
            for key in run.tags:
                if key in tags and tags[key] is None:
                    self._client().delete_tag(run.id, key)

    def end(self, run: Run, status: str, ended: int) -> None:
        self._client().set_terminated(run.id, status, ended)

    def delete(self, run: Run) -> None:
        self._client().delete_run(run.id)

    def file_sizes(self, run: Run) -> dict[str, int]:
        local = _local_artifacts(run)
        return local.sizes() if local else self._listing(run, None)

    def _listing(self, run: Run, folder: str | None) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for file in self._client().list_artifacts(run.id, folder):
            path = PurePosixPath(file.path)
            if path.is_absolute() or ".." in path.parts or path.parent != PurePosixPath(folder or ""):
                raise StoreError(f"it lists {file.path!r}, which is outside the run's files. Use another store.")
            sizes |= self._listing(run, file.path) if file.is_dir else {file.path: file.file_size or 0}
        return sizes

    def upload(self, run: Run, files: Mapping[str, Path]) -> None:
        local = _local_artifacts(run)
        for name, path in files.items():
            client, place = self._client(path.stat().st_size), PurePosixPath(name)
            folder = str(place.parent) if place.parent.name else None
            if local:
                local.upload({name: path})
            elif place.name == path.name:
                client.log_artifact(run.id, str(path), folder)
            else:
                with tempfile.TemporaryDirectory() as scratch:  # MLflow cannot rename a file as it sends it
                    client.log_artifact(run.id, str(shutil.copyfile(path, Path(scratch, place.name))), folder)

    def download(self, run: Run, folder: Path) -> None:
        client = self._client(sum(self.file_sizes(run).values()))
        folder.mkdir(parents=True, exist_ok=True)
        if local := _local_artifacts(run):
            local.download(folder)
        else:
            client.download_artifacts(run.id, "", str(folder))
