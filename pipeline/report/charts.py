"""Charts of a sweep's results, as plotly.js takes them. Plain dicts are far quicker to build than plotly's classes."""

import html
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, TypeVar

from pipeline.report.cells import thinned
from pipeline.results.ranking import conditions, title
from pipeline.results.record import Result

Chart = dict[str, Any]
Key = TypeVar("Key", bound=Hashable)
# Okabe and Ito's colours, which colour-blind readers can tell apart. Symbols repeat the distinction.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "triangle-down", "star", "hexagon")
_MOST_POINTS = 2000
MOST_SERIES = len(COLOURS)


def plain(text: object) -> str:
    """plotly.js reads a few HTML tags, and `%{...}` in templates."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def first(charts: Iterator[Chart], count: int) -> tuple[list[Chart], bool]:
    """And whether there are more."""
    return list(islice(charts, count)), next(charts, None) is not None


def axis(name: str, **options: Any) -> dict[str, Any]:
    style = {"automargin": True, "gridcolor": "#e8e8e8", "zeroline": False, "minorloglabels": "complete"}
    return {"title": {"text": plain(name)}, **style, **options}


def chart(caption: str, data: Sequence[Chart], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Chart:
    return {"caption": caption, "data": data, "layout": {"xaxis": x, "yaxis": y, **layout}}


def series(index: int, name: str, **trace: Any) -> Chart:
    style = {"color": COLOURS[index % len(COLOURS)], "symbol": _SYMBOLS[index % len(_SYMBOLS)], "size": 8}
    return {"type": "scatter", "mode": "markers", "name": plain(name), "marker": style, **trace}


def _rate(result: Result) -> float:
    return result.throughput[0]


def _intervals(results: Sequence[Result]) -> dict[str, Any]:
    def distances(end: str) -> list[float]:
        return [_rate(result) * abs(result.metrics["time_ms"] / result.metrics[end] - 1) for result in results]

    return {"array": distances("time_low_ms"), "arrayminus": distances("time_high_ms"), "thickness": 1}


def _setting(result: Result) -> str:
    """All that must be the same within one chart, but for the size."""
    device = result.environment.get("gpu", "")
    return f"{title(replace(result, size=''))} ({', '.join(filter(None, [conditions(result), device]))})"


def _labels(results: Iterable[Result]) -> list[str]:
    return [plain(result.label) for result in results]


def rates(results: Sequence[Result]) -> Iterator[Chart]:
    """Against size; where there is only one, the leaders as bars."""
    for setting, group in grouped(results, _setting).items():
        name = f"{group[0].throughput[1]}, with 95% interval"
        work = {result.size: math.prod(result.sizes.values()) for result in group}
        if len(work) == 1:
            leaders = sorted(group, key=_rate)[-12:]
            bars = {"type": "bar", "orientation": "h", "x": [*map(_rate, leaders)], "error_x": _intervals(leaders)}
            ticks = {
                "tickvals": [*range(len(leaders))],
                "ticktext": [_wrapped(result.config_label) for result in leaders],
            }
            bars |= {"hovertext": _labels(leaders), "marker": {"color": COLOURS[0]}}
            yield chart(f"{group[0].size}: {setting}", [bars], axis(name), axis("", **ticks), showlegend=False)
            continue
        lines = grouped(group, lambda result: result.config_label)
        if len(lines) > MOST_SERIES or any(len(line) == 1 for line in lines.values()):
            lines = grouped(group, lambda result: result.kernel)
            setting += ", each kernel's best parameters"
        is_few, data = len(work) <= 16, []
        for index, (config_label, line) in enumerate(lines.items()):
            best = [max(same, key=_rate) for same in grouped(line, lambda result: result.size).values()]
            best = thinned(sorted(best, key=lambda result: (work[result.size], result.size)), _MOST_POINTS)
            x = [result.size if is_few else work[result.size] for result in best]
            points = {"x": x, "y": [*map(_rate, best)], "error_y": _intervals(best), "hovertext": _labels(best)}
            data.append(series(index, config_label, mode="lines+markers" if len(best) <= 64 else "lines", **points))
        order = {"type": "category", "categoryarray": sorted(work, key=lambda size: (work[size], size))}
        x_axis = axis(" x ".join(group[0].sizes) + " (elements)", **(order if is_few else {"type": "log"}))
        yield chart(setting, data, x_axis, axis(name, rangemode="tozero"))


def _wrapped(text: str) -> str:
    words = [*map(plain, text.split())]
    return "<br>".join(" ".join(words[start : start + 4]) for start in range(0, len(words), 4))


def heat_maps(results: Sequence[Result]) -> Iterator[Chart]:
    """Over two parameters, or over one and the size."""
    for (setting, kernel), group in grouped(results, lambda result: (_setting(result), result.kernel)).items():
        by_size = grouped(group, lambda result: result.size)
        for size, same in by_size.items():
            if len(varied := _varied(same)) > 1:
                rest = f", the best over {', '.join(varied[2:])}" if varied[2:] else ""
                yield _heat_map(f"{kernel} at {size}{rest}: {setting}", same, varied[0], varied[1])
        if len(varied := _varied(group)) == 1 and 1 < len(by_size) < len(group):
            yield _heat_map(f"{kernel}: {setting}", group, varied[0], "size")


def _varied(results: Sequence[Result]) -> list[str]:
    """First the pair that fills the most cells with the fewest gaps, which one that follows from another does not."""

    def count(*names: str) -> int:
        return len({tuple(map(result.params.get, names)) for result in results})

    varied = [name for name in results[0].params if count(name) > 1]
    pair = max(combinations(varied, 2), key=lambda two: count(*two) ** 2 / count(two[0]) / count(two[1]), default=())
    return [*pair, *(name for name in varied if name not in pair)]


def _heat_map(caption: str, results: Sequence[Result], across: str, down: str) -> Chart:
    def value(result: Result, name: str) -> Any:
        return tuple(result.sizes.values()) if name == "size" else result.params.get(name)

    def labels(values: Iterable[Any]) -> list[str]:
        return ["x".join(map(str, value)) if isinstance(value, tuple) else plain(value) for value in values]

    cells = grouped(results, lambda result: (value(result, across), value(result, down)))
    xs, ys = (
        sorted({cell[side] for cell in cells}, key=lambda v: (type(v) in (str, type(None)), v or 0))[:200]
        for side in (0, 1)
    )
    z = [[max(map(_rate, cells[x, y])) if (x, y) in cells else None for x in xs] for y in ys]
    heat = {"type": "heatmap", "x": labels(xs), "y": labels(ys), "z": z, "colorscale": "Viridis", "hoverongaps": False}
    heat |= {
        "colorbar": {"title": {"text": results[0].throughput[1]}},
        "texttemplate": "%{z:.4~g}" * (len(xs) * len(ys) <= 100),
    }
    return chart(caption, [heat], *(axis(name, type="category", showgrid=False) for name in (across, down)))


def _scatter(results: Sequence[Result], x: Callable[[Result], float], y: Callable[[Result], float]) -> list[Chart]:
    groups = grouped(thinned(results, _MOST_POINTS), lambda result: f"{result.kernel} {result.dtype}")
    if len(groups) > MOST_SERIES:
        groups = grouped(thinned(results, _MOST_POINTS), lambda result: result.kernel)
    return [
        series(index, name, x=[*map(x, group)], y=[*map(y, group)], hovertext=_labels(group))
        for index, (name, group) in enumerate(groups.items())
    ]


def _peak(result: Result, rate: str, bound: str) -> float:
    """Format 1 has only the share of the nearer roof."""
    metrics = result.metrics
    return metrics.get(f"peak_{rate}") or (metrics[rate] / metrics["roofline"] if result.bound == bound else 0)


def rooflines(results: Sequence[Result]) -> Iterator[Chart]:
    def intensity(result: Result) -> float:
        return 1e3 * result.metrics["tflops"] / result.metrics["gbps"]

    placed = [result for result in results if {"tflops", "roofline"} <= result.metrics.keys()]
    for device, group in grouped(placed, lambda result: result.device).items():
        slope = max(_peak(result, "gbps", "memory") for result in group) / 1e3
        roofs = grouped(group, lambda result: round(_peak(result, "tflops", "compute"), 1))
        ridges = [roof / slope for roof in roofs if roof and slope]
        left, right = min(*map(intensity, group), *ridges, math.inf) / 2, max(*map(intensity, group), *ridges, 0) * 2
        data = _scatter(group, intensity, lambda result: result.metrics["tflops"])
        style = {"type": "scatter", "mode": "lines+text", "line": {"color": "#555", "width": 1}, "showlegend": False}
        for roof in filter(None, roofs):
            text = f"{', '.join(dict.fromkeys(result.dtype for result in roofs[roof]))} {roof:.0f}"
            data.append(
                style
                | {
                    "x": [roof / slope if slope else left, right],
                    "y": [roof, roof],
                    "text": ["", text],
                    "textposition": "top left",
                }
            )
        if slope:
            end = max(ridges, default=right)
            data.append(
                style
                | {
                    "x": [left, end],
                    "y": [left * slope, end * slope],
                    "text": [f"  {slope * 1e3:.0f} GB/s"],
                    "textposition": "middle right",
                }
            )
        yield chart(device, data, axis("arithmetic intensity (FLOP/byte)", type="log"), axis("TFLOP/s", type="log"))


def trade_offs(results: Sequence[Result], metric: str, name: str) -> Iterator[Chart]:
    measured = (result for result in results if result.metrics.get(metric))
    for caption, group in grouped(measured, lambda result: f"{result.op} {result.size} on {result.device}").items():
        if len(group) > 1:
            data = _scatter(group, lambda result: result.metrics["time_ms"], lambda result: result.metrics[metric])
            yield chart(caption, data, axis("time (ms)", type="log"), axis(name, type="log", exponentformat="e"))
