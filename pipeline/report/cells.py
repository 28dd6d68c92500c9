"""A result's figures as people read them, for the terminal and the report alike."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from pipeline.results.ranking import Place, conditions, details, shape_label, shown_status
from pipeline.results.record import Result, config_label, pairs

Point = TypeVar("Point")
RESOURCES = {"registers": "registers", "spill_bytes": "spills B", "shared_bytes": "shared B"}
RATES = ("TFLOP/s", "TOP/s", "GB/s")


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:#.4g}".rstrip(".")


def thinned(points: Sequence[Point], most: int) -> list[Point]:
    """At most `most` of the points, evenly spaced."""
    return [*points[:: math.ceil(len(points) / most) or 1]]


def filled(headers: Sequence[str], rows: Sequence[Mapping[str, object]]) -> list[str]:
    """The headers of the columns that are not empty."""
    return [header for header in headers if any(row.get(header) for row in rows)]


def ran(result: Result) -> str:
    """The kernel that ran, with its parameters, if it is not the one that was asked for."""
    return config_label(result.ran, result.ran_params) if result.ran not in ("", result.kernel) else ""


def cells(place: Place) -> dict[str, str]:
    """One row of a ranked table, by header. Whoever shows `ratio` must say what it is against."""
    result, metrics = place.result, place.result.metrics
    row = {"#": "", "kernel": result.kernel, "parameters": pairs(result.params), "ran": ran(result)}
    row["status"] = shown_status(result)
    if result.status == "ok" and "error" in metrics:
        row["error"] = f"{metrics['error']:.1e}" if metrics["error"] else "0"
    if result.status != "ok" or "time_ms" not in metrics:
        return row
    if place.rank:
        row["#"] = f"{place.rank}=" if place.tied else str(place.rank)
    row["time ms"] = digits(metrics["time_ms"])
    if metrics["samples"] >= 6:  # fewer give no 95% interval
        row["±"] = f"{(metrics['time_high_ms'] - metrics['time_low_ms']) / 2 / metrics['time_ms']:.1%}"
    rate, unit = result.throughput
    row[unit] = digits(rate)
    if "roofline" in metrics:
        row["roofline"] = f"{metrics['roofline']:.0%} {result.bound}"
    if "vs_baseline" in metrics:
        row["ratio"] = f"{metrics['vs_baseline']:.3f}x"
    if "energy_j" in metrics:
        row["joules"] = digits(metrics["energy_j"])
    return row


def remarks(result: Result) -> list[str]:
    """What else there is to say of a result, beside its flags."""
    found = [f"ran on {result.device}"] if result.device.endswith("(host)") else []
    return found + [f"{name} = {value}" for name, value in result.figures.items() if not name.startswith("ncu_")]


def short_labels(results: Sequence[Result]) -> list[str]:
    """Names each result by its kernel and parameters, without those that all have in common."""
    several_kernels = len({result.kernel for result in results}) > 1
    values: dict[tuple[str, str], set[object]] = {}
    for result in results:
        for name, value in result.params.items():
            values.setdefault((result.kernel, name), set()).add(value)
    labels = []
    for result in results:
        own = {name: value for name, value in result.params.items() if len(values[result.kernel, name]) > 1}
        label = config_label(result.kernel, own) if several_kernels or not own else pairs(own)
        labels.append(f"{label} (ran {result.ran})" if ran(result) else label)
    return labels


class Wording:
    """Names a page's problems by what tells them apart. What they all have in common is said once, in `common`."""

    def __init__(self, results: Iterable[Result]) -> None:
        results = list(results)
        self._protocols = list({(each.timing, each.stage, each.protocol): each for each in results}.values())
        self._several_gpus = len({result.environment.get("gpu") for result in results}) > 1
        samples = {(each.problem, self._timing_key(each)): each for each in results}.values()
        holders: dict[str, list[set[str]]] = {}
        for result in samples:
            holders.setdefault(result.op, []).append(set(details(result)))
        shared = {op: set.intersection(*found) for op, found in holders.items()}
        words = [word for result in samples for word in details(result) if word in shared[result.op]]
        self._shared_details = shared if len(holders) == 1 else {op: set[str]() for op in holders}
        timings = [self._conditions(result) for result in samples if result.stage != "screening"]
        self._shared_timing = [word for word in (timings[0] if timings else []) if all(word in own for own in timings)]
        common_details = " ".join(dict.fromkeys(words)) if len(holders) == 1 else ""
        self.common = ", ".join(filter(None, (common_details, *self._shared_timing)))

    @staticmethod
    def _timing_key(result: Result) -> tuple[object, ...]:
        return result.cache, result.timing, result.protocol, result.stage, result.objective, result.emulated

    def _conditions(self, result: Result) -> list[str]:
        return [word for word in conditions(result, self._protocols).split(", ") if word != result.stage]

    def apart(self, result: Result) -> str:
        """The options, data, conditions and GPU in which this result differs from others on the page."""
        own = " ".join(word for word in details(result) if word not in self._shared_details[result.op])
        timing = [word for word in self._conditions(result) if word not in self._shared_timing]
        gpu = result.environment.get("gpu", "") if self._several_gpus else ""
        return ", ".join(filter(None, (own, *timing, gpu)))

    def setting(self, result: Result) -> str:
        """The problem without its shape."""
        return ", ".join(filter(None, (f"{result.op} {result.dtype}", self.apart(result))))

    def problem(self, result: Result) -> str:
        return ", ".join(filter(None, (f"{result.op} {result.dtype} {shape_label(result)}", self.apart(result))))
