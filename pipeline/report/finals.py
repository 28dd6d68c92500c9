"""How a tuning was decided: its final, and what became of the screening's leader."""

from collections.abc import Iterator, Sequence

from pipeline.report import charts
from pipeline.report.cells import Wording, digits, short_labels
from pipeline.report.charts import Chart, axis, grouped
from pipeline.results.ranking import FINAL, SCREENING, Place, doubt, groups, rank, tuning_key
from pipeline.results.record import Result


def finals(results: Sequence[Result], wording: Wording) -> Iterator[Chart]:
    """For each final, the finalists in the order in which they finished."""
    screenings = grouped((result for result in results if result.stage == SCREENING), tuning_key)
    for group in groups(result for result in results if result.stage == FINAL):
        places = rank(group)
        if places[0].rank:
            kernels = {result.kernel for result in group}
            screened = [result for result in screenings.get(tuning_key(group[0]), []) if result.kernel in kernels]
            yield _chart(wording.problem(group[0]), places, screened)


def _chart(caption: str, places: Sequence[Place], screened: Sequence[Result]) -> Chart:
    labels = short_labels([place.result for place in places]) if places[1:] else [places[0].result.config_label]
    ranked = [place for place in places if place.rank]
    found = [place.result for place in ranked]
    colours = [charts.GREEN if place.rank == 1 else charts.GREY for place in ranked]
    points: Chart = {"type": "scatter", "mode": "markers", "y": [*range(len(found))], "hovertext": charts.hover(found)}
    points["marker"] = {"color": colours, "size": 11, "symbol": ["star", *["circle"] * (len(found) - 1)]}
    if found[0].objective == "energy" or not all("vs_baseline" in result.metrics for result in found):
        metric, unit = ("energy_j", "J") if found[0].objective == "energy" else ("time_ms", "ms")
        points["x"] = [result.metrics[metric] for result in found]
        x, lines = axis(f"{unit} per run (less is better)"), []
        if len(found) == 1:  # plotly.js would pad a lone point by a whole unit on each side
            x["range"] = [0, 1.1 * points["x"][0]]
        values = [f"{digits(value)} {unit}" for value in points["x"]]
    else:
        points["x"] = [result.metrics["vs_baseline"] for result in found]
        points["error_x"] = charts.ratio_intervals(found) | {"color": "#555"}
        x = axis("speed against the front runner", ticksuffix="x", autorangeoptions={"include": [0.99, 1.01]})
        values, lines = [f"{value:.3f}x" for value in points["x"]], [charts.upright(1, color="#333")]
    layout = {"notes": _story(places, labels, screened), "shapes": lines, "showlegend": False}
    return charts.row_chart(caption, labels[: len(found)], [points], x, values, **layout)


def _story(places: Sequence[Place], labels: Sequence[str], screened: Sequence[Result]) -> list[str]:
    ties = sum(place.rank == 1 for place in places) - 1
    notes = [f"★ {labels[0]} won." + (" The other green points are within noise of it, and tie." if ties else "")]
    leaders = [place.result.config_label for place in rank(screened)[:1] if place.rank]
    if screened:
        notes.append(f"The final had {len(places)} of the {len(screened)} configurations that were screened.")
    for place, label in zip(places, labels, strict=True):
        result = place.result
        if not place.rank:
            notes.append(f"{label} dropped out: {result.reason or doubt(result) or '; '.join(result.flags)}")
        elif result.config_label in leaders and place is not places[0]:
            notes.append(f"The front runner, {label}, led the screening and finished {place.behind:.1%} behind.")
    return notes
