"""Time against another cost, with the front of configurations that nothing beats on both."""

from collections.abc import Iterator, Sequence

from pipeline.report import charts
from pipeline.report.cells import digits, short_labels, thinned
from pipeline.report.charts import Chart, axis, grouped
from pipeline.results.ranking import AGAINST_BASELINE, FINAL, SCREENING, can_win, shape_label, tuning_key
from pipeline.results.record import Result

_MOST_NAMED = 6


def _time(result: Result) -> float:
    return result.metrics["time_ms"]


def front(results: Sequence[Result], metric: str) -> list[Result]:
    """From the fastest to the cheapest, the results that no other beats on both time and this metric."""
    found: list[Result] = []
    for result in sorted(results, key=lambda result: (_time(result), result.metrics[metric])):
        if not found or result.metrics[metric] < found[-1].metrics[metric]:
            found.append(result)
    return found


def _by_problem(results: Sequence[Result], metric: str) -> dict[str, list[Result]]:
    """Dtypes share a chart, since choosing one is a trade. A finalist appears as the final measured it."""
    finalists = {(tuning_key(result), result.config_label) for result in results if result.stage == FINAL}
    measured = [
        result
        for result in results
        if can_win(result)
        and result.metrics.get(metric)
        and result.stage != AGAINST_BASELINE
        and (result.stage != SCREENING or (tuning_key(result), result.config_label) not in finalists)
    ]
    return grouped(measured, lambda result: f"{result.op} {shape_label(result)} on {result.device}")


def _axis(name: str, values: Sequence[float]) -> dict[str, object]:
    return charts.log_axis(name, values) if max(values) > 8 * min(values) else axis(name, exponentformat="e")


def _chart(caption: str, group: Sequence[Result], metric: str, name: str) -> Chart:
    data = charts.scatter(group, _time, lambda result: result.metrics[metric])
    y = _axis(name, [result.metrics[metric] for result in group])
    return charts.chart(caption, data, _axis("time (ms)", [*map(_time, group)]), y)


def energy(results: Sequence[Result]) -> Iterator[Chart]:
    for caption, group in _by_problem(results, "energy_j").items():
        if len(group) < 2:
            continue
        chart, best = _chart(caption, group, "energy_j", "energy per run (J)"), front(group, "energy_j")
        points = {"x": [*map(_time, best)], "y": [result.metrics["energy_j"] for result in best]}
        line = {"mode": "lines+markers", "line": {"shape": "hv", "width": 1}, "hovertext": charts.hover(best)}
        rings = {"color": "#000", "symbol": "circle-open", "size": 14}
        chart["data"].append(charts.series(0, "the front", **points, **line) | {"marker": rings})
        labels = dict(zip(map(id, group), short_labels(group), strict=True))
        several_dtypes = len({result.dtype for result in group}) > 1
        chart["notes"] = ["Nothing is both faster and cheaper than the front. From its fastest to its cheapest:"]
        for result in [*thinned(best[:-1], _MOST_NAMED), best[-1]]:
            label = f"{labels[id(result)]} in {result.dtype}" if several_dtypes else labels[id(result)]
            rough = " (screening)" if result.stage == SCREENING else ""
            chart["notes"].append(f"{digits(_time(result))} ms, {digits(result.metrics['energy_j'])} J: {label}{rough}")
        yield chart


def error(results: Sequence[Result]) -> Iterator[Chart]:
    """Only where the errors differ enough to be worth trading."""
    for caption, group in _by_problem(results, "error").items():
        errors = [result.metrics["error"] for result in group]
        if max(errors) > 1.5 * min(errors):
            yield _chart(caption, group, "error", "error (relative)")
