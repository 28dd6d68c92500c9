"""What MLflow holds of a trial: its parameters, metrics, tags and files."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.results.folder import files_in
from pipeline.results.ranking import AGAINST_BASELINE, FINAL, against, can_win, shown_status
from pipeline.results.record import Result
from pipeline.system.storage import read_csv
from pipeline.tracking.backend import Metric, NewRun

# Users' names never hold a dot once `key` has seen them, so these tags take no name from a kernel.
SWEEP_NAME, CURRENT, ORDER, AGAINST = "sweep.name", "sweep.current", "sweep.order", "vs_baseline.against"
NOTE, COMPILER, SHAPE_NAME = "mlflow.note.content", "sweep.compiler", "shape.name"
_CHART_POINTS, _CHART_STEP_MS = 120, 20  # the artifacts hold every sample
_NOT_PREVIEWED = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".ptx", ".sass")  # MLflow's UI shows these only as .txt
_SETTINGS = ("kernel", "op", "dtype", "size", "inputs", "seed", "baseline", "cache", "timing", "device")


def key(name: str) -> str:
    """A name that MLflow accepts. One that it dislikes would fail its whole batch."""
    return re.sub(r"[^\w\- ]", "_", name, flags=re.ASCII)[:240] or "_"


def text(value: object, limit: int = 5000) -> str:
    return str(value).encode(errors="backslashreplace").decode()[:limit]


def as_tags(values: Mapping[str, Any]) -> dict[str, str]:
    return {key(name): text(value) for name, value in values.items() if value != ""}


def verbatim(lines: str) -> str:
    """MLflow shows a run's note as Markdown, in which an indented block stays text."""
    return textwrap.indent(lines, "    ")


def ratio_key(other: str) -> str:
    """The metric that repeats `vs_baseline` under the name of what it is against."""
    return key(f"vs {other}")


def is_preview(path: Path) -> bool:
    """Whether a downloaded file is only the copy of a source that the UI can show."""
    return path.suffix == ".txt" and path.with_suffix("").suffix in _NOT_PREVIEWED and path.with_suffix("").exists()


def _chart_rows(path: Path) -> list[dict[str, str]]:
    rows = read_csv(path)
    return rows[:: math.ceil(len(rows) / _CHART_POINTS) or 1]


def _metrics(result: Result, folder: Path) -> Iterator[Metric]:
    start = int(result.started * 1e3)
    # MLflow's parameters are text, so those that are numbers are metrics too, to be compared and plotted.
    values = result.sizes | result.params | result.figures | result.metrics
    if "vs_baseline" in result.metrics:
        values.setdefault(ratio_key(against(result)), result.metrics["vs_baseline"])
    for name, value in sorted(values.items(), key=lambda item: item[0] != "time_ms"):  # the UI plots the first
        if isinstance(value, int | float):
            yield Metric(key(name), float(value), start, 0)
    with suppress(ValueError, KeyError, OverflowError):  # a damaged table costs its chart, and not the trial
        for row in _chart_rows(folder / "samples.csv") if result.status == "ok" else ():
            yield Metric("sample_ms", float(row["time_ms"]), start, int(row["sample"]))
    with suppress(ValueError, KeyError, OverflowError):
        readings = {}
        for row in _chart_rows(folder / "nvml.csv"):
            elapsed_ms = round(float(row.pop("time_s")) * 1e3)
            readings[elapsed_ms // _CHART_STEP_MS] = elapsed_ms, row
        for elapsed_ms, row in readings.values():
            for name, cell in row.items():
                if cell and name not in ("phase", "throttle_reasons"):
                    yield Metric(f"system/{key(name)}", float(cell), start + elapsed_ms, elapsed_ms)


def _order(result: Result) -> str:
    """Text that sorts a sweep's trials, since the UI sorts by one column: by problem and stage, and then best first."""
    metrics = result.metrics
    if result.objective == "energy":
        cost = metrics.get("energy_j")
    elif metrics.get("vs_baseline"):  # it was measured side by side, so it decides
        cost = 1 / metrics["vs_baseline"]
    else:
        cost = metrics.get("time_ms")
    place = f"{cost:020.9f}" if cost is not None and can_win(result) else f"last {int(result.status != 'ok')}"
    stage = {AGAINST_BASELINE: 0, FINAL: 1}.get(result.stage, 2)
    sizes = " ".join(f"{size:012}" for size in result.sizes.values())
    return text(f"{result.dtype} {sizes} {result.problem} {stage} {place}")


def _tags(result: Result) -> dict[str, str]:
    values = {name: getattr(result, name) for name in ("status", "reason", "bound", "emulated", "host", "stage")}
    values |= {name: value for name, value in result.figures.items() if not isinstance(value, int | float)}
    tags = as_tags(values | {"flags": "; ".join(result.flags), **result.environment, **result.notes})
    if result.compiler:
        tags[COMPILER] = result.compiler
    if result.shape_name:
        tags[SHAPE_NAME] = text(result.shape_name)
    tags[ORDER] = _order(result)
    if "vs_baseline" in result.metrics:
        tags[AGAINST] = text(against(result))
    remarks = [result.reason, *result.flags]
    lines = [f"{shown_status(result)}: {remark}" for remark in remarks if remark]
    if note := "\n".join(filter(None, [*lines, result.notes.get("profile")])):
        tags[NOTE] = text(verbatim(note))
    return tags


def trial_run(result: Result, folder: Path, own_tags: Mapping[str, str]) -> NewRun:
    params = result.sizes | result.options | result.params | {name: getattr(result, name) for name in _SETTINGS}
    files = {name: path for name, path in files_in(folder).items() if not path.name.startswith(".")}
    previews = {f"{name}.txt": path for name, path in files.items() if path.suffix in _NOT_PREVIEWED}
    return NewRun(
        name=text(result.label, 250),
        started=int(result.started * 1e3),
        ended=int(result.finished * 1e3),
        status="FAILED" if result.failed else "FINISHED",
        tags=_tags(result) | dict(own_tags),
        params={key(name): text(value, 6000) for name, value in params.items()},
        metrics=[metric for metric in _metrics(result, folder) if math.isfinite(metric.value)],
        files=previews | files,
    )
