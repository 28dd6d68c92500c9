"""A result's figures as people read them, for the terminal and the report alike."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from pipeline.results.ranking import Place, shown_status
from pipeline.results.record import Result, pairs

Point = TypeVar("Point")
TEXT_HEADERS = ("#", "kernel", "parameters", "status")
HEADERS = (*TEXT_HEADERS, "time ms", "±", "TFLOP/s", "TOP/s", "GB/s", "roofline", "vs baseline", "joules", "error")
RESOURCES = {"registers": "registers", "spill_bytes": "spills B", "shared_bytes": "shared B"}


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:#.4g}".rstrip(".")


def thinned(points: Sequence[Point], most: int) -> list[Point]:
    return [*points[:: math.ceil(len(points) / most) or 1]]


def filled(headers: Sequence[str], rows: Sequence[Mapping[str, str]]) -> list[str]:
    return [header for header in headers if any(row.get(header) for row in rows)]


def cells(place: Place) -> dict[str, str]:
    result, metrics = place.result, place.result.metrics
    row = {"#": "", "kernel": result.kernel, "parameters": pairs(result.params), "status": shown_status(result)}
    if result.status != "ok":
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
        row["vs baseline"] = f"{metrics['vs_baseline']:.3f}x"
    if "energy_j" in metrics:
        row["joules"] = digits(metrics["energy_j"])
    row["error"] = f"{metrics['error']:.1e}" if metrics["error"] else "0"
    return row


def remarks(result: Result) -> list[str]:
    found = [result.reason] if result.reason else []
    found += [f"ran on {result.device}"] if result.device.endswith("(host)") else []
    found += [f"{name} = {value}" for name, value in result.figures.items() if not name.startswith("ncu_")]
    return found + result.flags
