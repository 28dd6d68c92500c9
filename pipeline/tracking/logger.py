"""Copies a sweep's folder to MLflow: a parent run for the sweep, a child for each trial, and nothing twice."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.report.cells import thinned
from pipeline.results.folder import SweepFolder
from pipeline.results.ranking import best_of_each, status_counts
from pipeline.results.record import Result
from pipeline.system.storage import read_csv
from pipeline.tracking.store import PARENT, Store, runs_tagged, set_mlflow_defaults

set_mlflow_defaults()  # MLflow reads some of them as it loads

from mlflow.entities import Metric, Param, Run, RunTag  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402

_CHART_POINTS, _CHART_STEP_MS = 120, 20  # the artifacts hold every sample


def _key(name: str) -> str:
    """One name that MLflow dislikes would fail its whole batch."""
    return re.sub(r"[^\w\- ]", "_", name, flags=re.ASCII)[:240]


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(_key(name), str(value)[:6000]) for name, value in values.items()]


def _tags(values: Mapping[str, Any]) -> dict[str, str]:
    return {_key(name): str(value)[:5000] for name, value in values.items() if value != ""}


def _chart_rows(path: Path) -> list[dict[str, str]]:
    return thinned(read_csv(path), _CHART_POINTS)


def _metrics(result: Result, folder: Path) -> Iterator[Metric]:
    start = int(result.started * 1e3)
    # MLflow's parameters are text, so those that are numbers are metrics too, to be compared and plotted.
    values = result.sizes | result.params | result.figures | result.metrics
    for name, value in sorted(values.items(), key=lambda item: item[0] != "time_ms"):  # the UI plots the first
        if isinstance(value, int | float) and math.isfinite(value):
            yield Metric(_key(name), float(value), start, 0)
    for row in _chart_rows(folder / "samples.csv") if result.status == "ok" else ():
        yield Metric("sample_ms", float(row["time_ms"]), start, int(row["sample"]))
    rows = ((round(float(row.pop("time_s")) * 1e3), row) for row in _chart_rows(folder / "nvml.csv"))
    for elapsed_ms, row in {ms // _CHART_STEP_MS: (ms, row) for ms, row in rows}.values():
        for name, cell in row.items():
            if cell and name not in ("phase", "throttle_reasons"):
                yield Metric(f"system/{name}", float(cell), start + elapsed_ms, elapsed_ms)


def _note(text: str | None) -> dict[str, str]:
    """MLflow shows a run's note as Markdown, in which an indented block stays text."""
    return {"mlflow.note.content": textwrap.indent(text, "    ")[:5000]} if text else {}


class SweepLogger:
    def __init__(self, store: Store, folder: SweepFolder) -> None:
        self._client, self._folder = store.connect(), folder
        manifest = folder.manifest()
        self._experiment = self._find_experiment(manifest.experiment, store.artifacts)
        parent = next(runs_tagged(self._client, self._experiment, "sweep", manifest.id), None)
        tags = {"sweep": manifest.id, "kind": manifest.kind}
        self._parent = (parent or self._create(folder.path.name, manifest.started, tags)).info.run_id
        facts = {"command": manifest.command, "folder": folder.path, **manifest.environment}
        self._tag_parent(_tags(facts))
        children = runs_tagged(self._client, self._experiment, PARENT, self._parent) if parent else ()
        self._children = {run.data.tags.get("trial"): run.info for run in children}

    def _find_experiment(self, name: str, artifacts: str | None) -> str:
        if not self._client.get_experiment_by_name(name):
            with suppress(MlflowException):  # another sweep may have been quicker
                self._client.create_experiment(name, artifacts)
        experiment = self._client.get_experiment_by_name(name)
        if not experiment or experiment.lifecycle_stage != "active":
            raise RuntimeError(f"the experiment {name!r} is deleted or cannot be created; set tracking.experiment")
        return str(experiment.experiment_id)

    def _create(self, name: str, started: float, tags: dict[str, str]) -> Run:
        return self._client.create_run(self._experiment, int(started * 1e3), tags, name[:250])

    def _tag_parent(self, tags: Mapping[str, str]) -> None:
        self._client.log_batch(self._parent, tags=[RunTag(*item) for item in tags.items()])

    def add(self, trial: str) -> bool:
        """Whether it had to be sent."""
        if not (result := self._folder.result(trial)):
            return False
        if earlier := self._children.get(trial):
            if earlier.status != "RUNNING" and earlier.start_time == int(result.started * 1e3):
                return False
            self._client.delete_run(earlier.run_id)  # half copied, or run again
        settings = ("kernel", "op", "dtype", "size", "inputs", "seed", "baseline", "cache", "timing", "device")
        params = result.sizes | result.options | result.params | {name: getattr(result, name) for name in settings}
        tags = {name: getattr(result, name) for name in ("status", "reason", "bound", "emulated", "host", "stage")}
        tags |= {name: value for name, value in result.figures.items() if not isinstance(value, int | float)}
        tags |= {"flags": "; ".join(result.flags), **result.environment, **result.notes}
        note = f"{result.status}: {result.reason}" if result.reason else result.notes.get("profile")
        folder = self._folder.trial(trial)
        tags = _tags(tags) | _note(note) | {PARENT: self._parent, "trial": trial}
        run = self._create(result.label, result.started, tags).info.run_id
        self._client.log_artifacts(run, str(folder))  # first, since it reads back all that the run holds
        self._client.log_batch(run, list(_metrics(result, folder)), _params(params))
        self._client.set_terminated(run, "FAILED" if result.failed else "FINISHED", int(result.finished * 1e3))
        return True

    def finish(self) -> None:
        sweep = self._folder.load()
        for info in map(self._children.__getitem__, self._children.keys() - {*sweep.manifest.trials}):
            if info.status == "RUNNING":
                self._client.delete_run(info.run_id)
            else:
                self._client.set_tag(info.run_id, "superseded", "true")
        for path in self._folder.path.iterdir():
            if path.is_file() and not path.name.startswith("."):
                self._client.log_artifact(self._parent, str(path))
        if inputs := sorted(self._folder.inputs.glob("[!.]*")):
            sent = {(file.path, file.file_size) for file in self._client.list_artifacts(self._parent, "inputs")}
            for path in inputs:
                if (f"inputs/{path.name}", path.stat().st_size) not in sent:
                    self._client.log_artifact(self._parent, str(path), "inputs")
        winners = "\n".join(map(str, best_of_each(sweep.results)))
        note = _note("\n".join([status_counts(sweep), *sweep.manifest.troubles, winners]))
        self._tag_parent(_tags({"winners": winners}) | note)
        failed = any(result.failed for result in sweep.results)
        self._client.set_terminated(self._parent, "KILLED" if sweep.not_run else "FAILED" if failed else "FINISHED")
