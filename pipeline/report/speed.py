"""Charts of speed: ratios to the baseline, and rates against size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pipeline.report import charts
from pipeline.report.cells import Wording, digits, short_labels, thinned
from pipeline.report.charts import Chart, axis, grouped, hover, series
from pipeline.results.ranking import is_baseline, rank, shape_label
from pipeline.results.ratios import Ratios
from pipeline.results.record import Result

_MOST_SHAPES, _MOST_BARS, _MOST_TICKS = 60, 12, 12
_WIDE_RANGE = 4  # ratios further apart than this get a logarithmic axis


def _ratio(result: Result) -> float:
    return result.metrics["vs_baseline"]


def ratios(settings: Sequence[Sequence[Ratios]], wording: Wording) -> Iterator[Chart]:
    """For each baseline, a row for each shape: bars for one kernel, and points for several."""
    for kernels in settings:
        shapes, notes = _shapes_to_show(kernels)
        data, lines = [], [charts.upright(1, color="#333")]
        for index, kernel in enumerate(kernels):
            rows = [row for row, shape in enumerate(shapes) if shape in kernel.best]
            found = [kernel.best[shapes[row]] for row in rows]
            points = {"y": rows, "error_x": charts.ratio_intervals(found), "hovertext": hover(found)}
            data.append(series(index, kernel.worst.kernel, x=[*map(_ratio, found)], **points))
            if kernel.has_many:
                lines.append(charts.upright(kernel.mean, color=data[-1]["marker"]["color"], dash="dash"))
                notes.append(str(kernel))
        values = []
        if len(kernels) == 1:
            data, best = [_as_bars(data[0])], kernels[0].best
            values = [f"{_ratio(best[shape]):.3f}x" if shape in best else "none" for shape in shapes]
        every = [1, *(_ratio(result) for kernel in kernels for result in kernel.best.values())]
        sample = kernels[0].worst
        name, is_wide = f"speed against {kernels[0].baseline}", max(every) > _WIDE_RANGE * min(every)
        x = charts.log_axis(name, every, "x") if is_wide else axis(name, ticksuffix="x")
        notes.append("Right of the solid line is faster. A dashed line is the geometric mean.")
        layout = {"notes": notes, "shapes": lines, "showlegend": len(kernels) > 1}
        yield charts.row_chart(wording.setting(sample), shapes, data, x, values, **layout)


def _shapes_to_show(kernels: Sequence[Ratios]) -> tuple[list[str], list[str]]:
    """All shapes in the sweep's order or, with a note, those with the lowest ratios."""
    shapes = list(dict.fromkeys(shape for kernel in kernels for shape in kernel.shapes))
    if len(shapes) <= _MOST_SHAPES:
        return shapes, []
    shapes.sort(key=lambda shape: min((_ratio(each.best[shape]) for each in kernels if shape in each.best), default=0))
    return shapes[:_MOST_SHAPES], [f"These are the worst {_MOST_SHAPES} of {len(shapes)} shapes."]


def _as_bars(points: Chart) -> Chart:
    """Bars that grow from a ratio of 1."""
    colours = [charts.BLUE if ratio >= 1 else charts.ORANGE for ratio in points["x"]]
    bars = {"type": "bar", "orientation": "h", "base": 1, "x": [ratio - 1 for ratio in points["x"]], "width": 0.6}
    kept = {key: points[key] for key in ("y", "name", "error_x", "hovertext")}
    return bars | kept | {"marker": {"color": colours}, "hoverinfo": "text"}


def _rate(result: Result) -> float:
    return result.throughput[0]


def _intervals(results: Sequence[Result]) -> dict[str, Any]:
    def distances(end: str) -> list[float]:
        return [_rate(result) * abs(result.metrics["time_ms"] / result.metrics[end] - 1) for result in results]

    return {"array": distances("time_low_ms"), "arrayminus": distances("time_high_ms"), "thickness": 1}


def rates(results: Sequence[Result], wording: Wording) -> Iterator[Chart]:
    """Rate against size or, where there is only one size, the leaders as bars."""
    peers = {result.problem: result for result in results if not is_baseline(result)}

    def setting_of(result: Result) -> str:
        """A baseline of another operation, such as a copy, joins the kernels that it is the measure of."""
        peer = peers.get(result.problem, result)
        return wording.setting(replace(result, op=peer.op) if peer.throughput[1] == result.throughput[1] else result)

    for setting, group in grouped(results, setting_of).items():
        if len({result.size for result in group}) > 1:
            yield _against_size(setting, group)
        elif len(group) > 1:
            yield _leaders(wording.problem(group[-1]), group)


def _leaders(caption: str, group: Sequence[Result]) -> Chart:
    leaders = [place.result for place in rank(group)][:_MOST_BARS]
    bars: Chart = {"type": "bar", "orientation": "h", "x": [*map(_rate, leaders)], "error_x": _intervals(leaders)}
    bars |= {"hovertext": hover(leaders), "marker": {"color": charts.BLUE}, "width": 0.6}
    x, values = axis(f"{group[0].throughput[1]}, with 95% interval"), [digits(_rate(each)) for each in leaders]
    notes = [f"These are the first {len(leaders)} of {len(group)}."] if len(leaders) < len(group) else []
    return charts.row_chart(caption, short_labels(leaders), [bars], x, values, notes=notes, showlegend=False)


def _against_size(caption: str, group: Sequence[Result]) -> Chart:
    work = {shape_label(result): math.prod(result.sizes.values()) for result in group}
    order = sorted(work, key=lambda shape: (work[shape], shape))
    by_config = grouped(group, lambda result: result.config_label)
    if len(by_config) > charts.MOST_SERIES or any(len(line) == 1 for line in by_config.values()):
        lines = list(grouped(group, lambda result: result.kernel).items())
        caption += ", each kernel's best parameters"
    else:
        lines = list(zip(short_labels([line[0] for line in by_config.values()]), by_config.values(), strict=True))
    is_few, data = len(work) <= _MOST_TICKS, []
    for index, (name, line) in enumerate(lines):
        by_shape = grouped(line, shape_label)
        shapes = thinned([shape for shape in order if shape in by_shape], charts.MOST_POINTS)
        best = [rank(by_shape[shape])[0].result for shape in shapes]
        x = [charts.plain(shape) if is_few else work[shape] for shape in shapes]
        points = {"x": x, "y": [*map(_rate, best)], "error_y": _intervals(best), "hovertext": hover(best)}
        data.append(series(index, name, mode="lines+markers" if len(best) <= 64 else "lines", **points))
    sizes = " x ".join(group[0].sizes)
    x_axis = charts.log_axis(f"{sizes} (elements)", [max(1, each) for each in work.values()])
    if is_few:
        x_axis = axis(sizes, type="category", categoryarray=[*map(charts.plain, order)])
    y_axis = axis(f"{group[0].throughput[1]}, with 95% interval", rangemode="tozero")
    return charts.chart(caption, data, x_axis, y_axis)
