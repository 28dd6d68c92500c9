"""What all charts are made of, as plotly.js takes it. Plain dicts are far quicker to build than plotly's classes."""

import html
import math
import textwrap
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from pipeline.report.cells import ran, thinned
from pipeline.results.record import Result

Chart = dict[str, Any]
Key = TypeVar("Key", bound=Hashable)
# Okabe and Ito's colours, which colour-blind readers can tell apart. Symbols repeat the distinction.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
BLUE, ORANGE, GREEN, GREY = *COLOURS[:3], COLOURS[7]
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "triangle-down", "star", "hexagon")
_MOST_TICKS = 6
MOST_POINTS = 2000
MOST_SERIES = len(COLOURS)


def plain(text: object) -> str:
    """Escapes text, since plotly.js reads a few HTML tags, and `%{...}` in templates."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def wrapped(text: str, width: int) -> str:
    """Breaks a label into lines that fit a phone. plotly.js wraps nothing itself."""
    return "<br>".join(map(plain, textwrap.wrap(text, width, break_on_hyphens=False, max_lines=6, placeholder=" …")))


def grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def axis(name: str, **options: Any) -> dict[str, Any]:
    style: dict[str, Any] = {
        "automargin": True,
        "gridcolor": "#e8e8e8",
        "zeroline": False,
        "autotickangles": [0, -45, -90],
    }
    return {"title": {"text": wrapped(name, 32), "standoff": 8}, "ticklabelstandoff": 4, **style, **options}


def log_axis(name: str, values: Sequence[float], suffix: str = "") -> dict[str, Any]:
    """A logarithmic axis with a few round ticks. Those that plotly.js chooses run into each other."""
    low, high = min(values) / 1.2, max(values) * 1.2
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [step * 10.0**power for power in powers for step in steps if low <= step * 10.0**power <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    ticks = thinned(ticks, _MOST_TICKS)
    return axis(name, type="log", tickvals=ticks, ticktext=[f"{tick:g}{suffix}" for tick in ticks])


def chart(
    caption: str, data: Sequence[Chart], x: dict[str, Any], y: dict[str, Any], notes: Sequence[str] = (), **layout: Any
) -> Chart:
    """`notes` stand under the chart, as text."""
    return {"caption": caption, "notes": notes, "data": data, "layout": {"xaxis": x, "yaxis": y, **layout}}


def row_chart(
    caption: str, labels: Sequence[str], data: Sequence[Chart], x: dict[str, Any], values: Sequence[str], **rest: Any
) -> Chart:
    """A chart with a row for each label, from the top down, and its value in words on the right."""
    ticks = [wrapped(label, 24) for label in labels]
    row_height = 8 + 15 * max(tick.count("<br>") + 1 for tick in ticks)
    y = axis("", tickvals=[*range(len(ticks))], ticktext=ticks, range=[len(ticks) - 0.5, -0.5], showgrid=False)
    y |= {"fixedrange": True}
    place = {"xref": "paper", "x": 1, "xanchor": "left", "showarrow": False}
    annotations = [place | {"y": row, "text": plain(value)} for row, value in enumerate(values)]
    margin = {"t": 24, "b": 44, "l": 8, "r": 12 + 7 * max(map(len, values), default=0)}
    height = 80 + max(row_height, 26) * len(ticks)
    return chart(caption, data, x, y, annotations=annotations, margin=margin, height=height, **rest)


def series(index: int, name: str, **trace: Any) -> Chart:
    style = {"color": COLOURS[index % len(COLOURS)], "symbol": _SYMBOLS[index % len(_SYMBOLS)], "size": 8}
    return {"type": "scatter", "mode": "markers", "name": wrapped(name, 36), "marker": style, **trace}


def upright(x: float, **line: Any) -> dict[str, Any]:
    """A line from the bottom of a chart to its top."""
    return {"type": "line", "yref": "paper", "x0": x, "x1": x, "y0": 0, "y1": 1, "line": {"width": 1, **line}}


def hover(results: Iterable[Result]) -> list[str]:
    """What the pointer shows of each result: its label, what really ran, and its flags."""
    lines = ((result.label, ran(result) and f"ran {ran(result)}", *result.flag_names) for result in results)
    return ["<br>".join(plain(line) for line in own if line) for own in lines]


def ratio_intervals(results: Sequence[Result]) -> dict[str, Any]:
    """Error bars for `vs_baseline`."""

    def distances(end: str) -> list[float]:
        ratios = [result.metrics["vs_baseline"] for result in results]
        return [abs(result.metrics.get(end, ratio) - ratio) for result, ratio in zip(results, ratios, strict=True)]

    return {"array": distances("vs_baseline_high"), "arrayminus": distances("vs_baseline_low"), "thickness": 1}


def scatter(results: Sequence[Result], x: Callable[[Result], float], y: Callable[[Result], float]) -> list[Chart]:
    """A series of points for each kernel and dtype."""
    shown = thinned(results, MOST_POINTS)
    groups = grouped(shown, lambda result: f"{result.kernel} {result.dtype}")
    if len(groups) > MOST_SERIES:
        groups = grouped(shown, lambda result: result.kernel)
    return [
        series(index, name, x=[*map(x, group)], y=[*map(y, group)], hovertext=hover(group))
        for index, (name, group) in enumerate(groups.items())
    ]
