"""`result.json` and `results.csv`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pipeline.errors import UsageError
from pipeline.system.storage import write_csv, write_text

FORMAT = 3
TIMED_PHASE = "kernel"  # what nvml.csv calls the timed runs
Status = Literal["ok", "skipped", "wrong", "compile_error", "crashed", "timeout", "error"]
METRICS = (
    *("time_ms", "time_low_ms", "time_high_ms", "mean_ms", "spread", "samples", "warmups"),
    *("tflops", "gbps", "roofline", "error", "tolerance"),
    *("vs_baseline", "vs_baseline_low", "vs_baseline_high", "baseline_ms"),
    *("energy_j", "energy_integrated_j", "power_w", "gflop_per_j", "gb_per_j"),
    *("registers", "spill_bytes", "shared_bytes", "occupancy"),
)
_LEADING = ("trial", "kernel", "op", "dtype", "size")
_MIDDLE = ("device", "status", "reason")
_TRAILING = ("flags", "bound", "baseline", "cache", "timing", "inputs", "seed", "emulated", "host", "gpu_uuid", "stage")
_ADDED_LATER = ("ran", "compiler", "shape_name")


@dataclass
class Outcome:
    """What running a trial found."""

    status: Status = "ok"
    reason: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    bound: str = ""

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "skipped")

    def fail(self, status: Status, reason: str) -> Self:
        """A failed trial has no time."""
        self.status, self.reason, self.bound, self.flags = status, reason, "", []
        self.metrics = {name: value for name, value in self.metrics.items() if name in ("error", "tolerance")}
        return self


@dataclass(kw_only=True)
class Result(Outcome):
    trial: str
    label: str
    kernel: str
    op: str
    dtype: str
    size: str
    sizes: dict[str, int]
    options: dict[str, Any]
    params: dict[str, Any]
    inputs: str
    seed: int
    problem: str  # the same for trials of one problem on the same data
    rate: str
    baseline: str
    cache: str
    timing: str
    device: str
    emulated: bool
    host: str
    environment: dict[str, str]
    started: float
    finished: float
    protocol: str = ""  # the limits and counts behind `timing`
    stage: str = ""
    objective: str = "time"  # what a tuning ranks this result by: time or energy
    compiler: str = ""  # as the sweep asked; empty on the CPU device, and in formats 1 and 2
    shape_name: str = ""  # from a table of shapes
    baseline_params: dict[str, Any] = field(default_factory=dict)
    ran: str = ""  # empty in formats 1 and 2, which did not record it
    given: list[str] | None = None  # the parameters that the sweep set; formats 1 and 2 did not record them
    ran_params: dict[str, Any] = field(default_factory=dict)  # where another kernel ran than was asked for

    @property
    def config_label(self) -> str:
        return config_label(self.kernel, self.params)

    @property
    def throughput(self) -> tuple[float, str]:
        """In the operation's own unit."""
        if self.rate == "tflops" and "tflops" in self.metrics:
            return self.metrics["tflops"], "TOP/s" if "int" in self.dtype else "TFLOP/s"
        return self.metrics["gbps"], "GB/s"

    @property
    def flag_names(self) -> list[str]:
        """The flags, without their details."""
        return [flag.partition(":")[0] for flag in self.flags]

    @property
    def gpu_uuid(self) -> str:
        return self.environment.get("gpu_uuid", "")

    def save(self, folder: Path) -> None:
        content = {"format": FORMAT, **vars(self)}
        content["metrics"] = {name: value for name, value in self.metrics.items() if math.isfinite(value)}
        write_text(folder / "result.json", json.dumps(content, indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "Result":
        return cls(**read_versioned(folder / "result.json"))


def pairs(values: Mapping[str, Any]) -> str:
    """As they are typed on the command line."""
    return " ".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in values.items()
    )


def config_label(kernel: str, params: Mapping[str, Any]) -> str:
    return f"{kernel} {pairs(params)}".strip()


def read_versioned(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    if content.pop("format") > FORMAT:
        raise UsageError(f"{path} was written by a later release. Upgrade to read it.")
    return content


def tabulate(results: Sequence[Result]) -> tuple[list[str], list[list[Any]]]:
    """The header and the rows of `results.csv`."""
    own_names = {
        name for result in results for name in (*result.options, *result.params, *result.figures, *result.sizes)
    }
    # A column that was added after a kernel took its name gives way to the kernel's.
    renamed = {name: f"result_{name}" for name in _ADDED_LATER if name in own_names}
    fixed = {*_LEADING, *_MIDDLE, *METRICS, *_TRAILING}

    def own_columns(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
        return {f"{prefix}_{name}" if name in fixed else name: value for name, value in values.items()}

    params = [own_columns("param", result.options | result.params) for result in results]
    param_names = list(dict.fromkeys(name for row in params for name in row))
    fixed.update(param_names)
    figures = [own_columns("figure", result.figures) for result in results]
    figure_names = list(dict.fromkeys(name for row in figures for name in row))
    header = [*_LEADING, *param_names, *_MIDDLE, *METRICS, *figure_names, *_TRAILING]
    header += [renamed.get(name, name) for name in _ADDED_LATER]
    rows = (
        {
            **vars(result),
            "flags": "; ".join(result.flags),
            "gpu_uuid": result.gpu_uuid,
            **{column: getattr(result, name) for name, column in renamed.items()},
            **dict.fromkeys(renamed),
            **result.metrics,
            **own,
            **extra,
        }
        for result, own, extra in zip(results, params, figures, strict=True)
    )
    return header, [[row.get(name) for name in header] for row in rows]


def write_results(path: Path, results: Sequence[Result]) -> None:
    write_csv(path, *tabulate(results))
