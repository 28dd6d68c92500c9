"""The roofline: each result under the limits that memory and arithmetic set."""

from collections.abc import Iterator, Sequence

from pipeline.report import charts
from pipeline.report.charts import Chart, grouped, log_axis
from pipeline.results.record import Result

_DASHES = ("dash", "dot", "dashdot", "longdash", "longdashdot")


def _peak(result: Result, rate: str, bound: str) -> float:
    """The roof for a rate, or 0. Format 1 has only the share of the nearer roof."""
    metrics = result.metrics
    return metrics.get(f"peak_{rate}") or (metrics[rate] / metrics["roofline"] if result.bound == bound else 0)


def _intensity(result: Result) -> float:
    return 1e3 * result.metrics["tflops"] / result.metrics["gbps"]


def _roof(name: str, x: Sequence[float], y: Sequence[float], dash: str) -> Chart:
    line = {"color": "#444", "width": 1.5, "dash": dash}
    return {"type": "scatter", "mode": "lines", "name": charts.plain(name), "x": x, "y": y, "line": line}


def rooflines(results: Sequence[Result]) -> Iterator[Chart]:
    placed = [result for result in results if all(map(result.metrics.get, ("tflops", "gbps", "roofline")))]
    for device, group in grouped(placed, lambda result: result.device).items():
        yield _chart(device, group)


def _chart(device: str, results: Sequence[Result]) -> Chart:
    slope = max(_peak(result, "gbps", "memory") for result in results) / 1e3
    roofs = grouped(results, lambda result: round(_peak(result, "tflops", "compute"), 1))
    roofs.pop(0, None)
    ridges = [roof / slope for roof in roofs if slope]
    across = [*map(_intensity, results), *ridges]
    left, right = min(across) / 2, max(across) * 2
    data, notes = charts.scatter(results, _intensity, lambda result: result.metrics["tflops"]), []
    if slope:
        end, name = max(ridges, default=right), f"{slope * 1e3:.0f} GB/s"
        data.append(_roof(f"memory, {name}", [left, end], [left * slope, end * slope], "solid"))
        notes.append(f"{name} is the most that the card's memory can move, by its clock and the width of its bus.")
    for index, roof in enumerate(sorted(roofs, reverse=True)):
        unit = "TOP/s" if all("int" in result.dtype for result in roofs[roof]) else "TFLOP/s"
        name = f"{roof:.0f} {unit}" if roof >= 10 else f"{roof} {unit}"
        x = [roof / slope if slope else left, right]
        data.append(_roof(f"arithmetic, {name}", x, [roof, roof], _DASHES[index % len(_DASHES)]))
        users = [
            f"in {dtype} of {', '.join(dict.fromkeys(result.kernel for result in own))}"
            for dtype, own in grouped(roofs[roof], lambda result: result.dtype).items()
        ]
        notes.append(f"{name} is the arithmetic limit {'; '.join(users)}.")
    if roofs:
        notes.append(
            "Such a limit is the rate of the units that a kernel computes on, at the card's top clock. "
            "It is lower for a kernel that builds each product from several in a narrower type."
        )
    heights = [height for trace in data for height in trace["y"]]
    x_axis, y_axis = log_axis("FLOP per byte moved", [left, right]), log_axis("TFLOP/s", heights)
    return charts.chart(device, data, x_axis, y_axis, notes)
