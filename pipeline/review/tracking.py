"""Copies a sweep's folder to MLflow: a parent run for the sweep, a child for each trial, and nothing twice."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.review.store import Store, set_mlflow_defaults

set_mlflow_defaults()  # MLflow reads some of them as it loads

from mlflow.entities import Metric, Param, Run, RunTag  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402

_CHART_POINTS = 120  # the artifacts hold every sample
_PARENT = "mlflow.parentRunId"


def _key(name: str) -> str:
    """One name that MLflow dislikes would fail its whole batch."""
    return re.sub(r"[^\w\- ]", "_", name, flags=re.ASCII)[:240]


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(_key(name), str(value)[:6000]) for name, value in values.items()]


def _tags(values: Mapping[str, Any]) -> list[RunTag]:
    return [RunTag(_key(name), str(value)[:5000]) for name, value in values.items() if value != ""]


def _chart_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return rows[:: math.ceil(len(rows) / _CHART_POINTS) or 1]


def _metrics(result: Result, folder: Path) -> Iterator[Metric]:
    start = int(result.started * 1e3)
    for name, value in (result.figures | result.metrics).items():
        if isinstance(value, int | float) and math.isfinite(value):
            yield Metric(_key(name), float(value), start, 0)
    for row in _chart_rows(folder / "samples.csv") if result.status == "ok" else ():
        yield Metric("sample_ms", float(row["time_ms"]), start, int(row["sample"]))
    for row in _chart_rows(folder / "nvml.csv"):
        elapsed_ms = round(float(row.pop("time_s")) * 1e3)
        for name, cell in row.items():
            if cell and name not in ("phase", "throttle_reasons"):
                yield Metric(f"system/{name}", float(cell), start + elapsed_ms, elapsed_ms)


class Copy:
    def __init__(self, store: Store, folder: SweepFolder) -> None:
        self._client, self._folder = store.connect(), folder
        self._manifest = manifest = folder.manifest()
        self._experiment = self._find_experiment(manifest.experiment, store.artifacts)
        parents = list(self._search("sweep", manifest.id))
        tags = {"sweep": manifest.id}
        parent = parents[0] if parents else self._create(folder.path.name, manifest.started, tags)
        self._parent = parent.info.run_id
        facts = {"command": manifest.command, "folder": folder.path, **manifest.environment}
        self._client.log_batch(self._parent, tags=_tags(facts))
        self._children = {run.data.tags.get("trial"): run for run in self._search(_PARENT, self._parent)}

    def _find_experiment(self, name: str, artifacts: str | None) -> str:
        if not self._client.get_experiment_by_name(name):
            with suppress(MlflowException):  # another sweep may have been quicker
                self._client.create_experiment(name, artifacts)
        experiment = self._client.get_experiment_by_name(name)
        if not experiment or experiment.lifecycle_stage != "active":
            raise RuntimeError(f"the experiment {name!r} is deleted or cannot be created; set tracking.experiment")
        return str(experiment.experiment_id)

    def _search(self, tag: str, value: str) -> Iterator[Run]:
        if not value.isalnum():
            raise ValueError(f"{value!r} is not an id")
        token = None
        while True:
            page = self._client.search_runs([self._experiment], f"tags.`{tag}` = '{value}'", page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _create(self, name: str, started: float, tags: dict[str, str]) -> Run:
        return self._client.create_run(self._experiment, int(started * 1e3), tags, name[:250])

    def add(self, trial: str) -> None:
        if not (result := self._folder.result(trial)):
            return
        if earlier := self._children.get(trial):
            if earlier.info.status != "RUNNING" and earlier.info.start_time == int(result.started * 1e3):
                return
            self._client.delete_run(earlier.info.run_id)  # half copied, or superseded
        run = self._create(result.label, result.started, {_PARENT: self._parent, "trial": trial}).info.run_id
        settings = ("kernel", "op", "dtype", "size", "inputs", "seed", "baseline", "cache", "timing", "device")
        params = result.sizes | result.options | result.params | {name: getattr(result, name) for name in settings}
        tags = {name: getattr(result, name) for name in ("status", "reason", "bound", "emulated", "host")}
        tags |= {name: value for name, value in result.figures.items() if not isinstance(value, int | float)}
        tags |= {"flags": "; ".join(result.flags), **result.environment, **result.notes}
        folder = self._folder.trial(trial)
        self._client.log_batch(run, list(_metrics(result, folder)), _params(params), _tags(tags))
        self._client.log_artifacts(run, str(folder))
        self._client.set_terminated(run, "FAILED" if result.failed else "FINISHED", int(result.finished * 1e3))

    def finish(self) -> None:
        results = [self._folder.result(trial) for trial in self._manifest.trials]
        for path in self._folder.path.iterdir():
            if path.is_file() and not path.name.startswith("."):
                self._client.log_artifact(self._parent, str(path))
        failed = any(result and result.failed for result in results)
        self._client.set_terminated(self._parent, "KILLED" if None in results else "FAILED" if failed else "FINISHED")


def serve(sweep: Connection) -> None:
    """Answers each trial with None, and the end with what went wrong, or with nothing."""
    store, folder = sweep.recv()
    try:
        copy = Copy(store, folder)
        while (trial := sweep.recv()) is not None:
            copy.add(trial)
            sweep.send(None)
        copy.finish()
    except Exception as error:
        sweep.send(" ".join(str(error).replace(store.uri, str(store)).split())[:300] or type(error).__name__)
    else:
        sweep.send("")
