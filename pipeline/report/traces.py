"""Power and clocks over time, for the winners and for trials that were throttled."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from pipeline.report.cells import thinned
from pipeline.report.charts import COLOURS, Chart, axis, chart, series
from pipeline.results.folder import Sweep
from pipeline.results.ranking import SCREENING
from pipeline.results.record import Result
from pipeline.system.storage import read_csv

_SHADES = {"validate": COLOURS[2], "warm-up": COLOURS[4], "kernel": COLOURS[5], "energy": COLOURS[3]}
_SHADES |= dict.fromkeys(("copy in", "copy out", "check"), COLOURS[7])
_MOST_POINTS = 1500


def charts(sweeps: Sequence[Sweep], winners: Sequence[Result]) -> Iterator[Chart]:
    folders = {id(result): sweep.folder.trial(result.trial) for sweep in sweeps for result in sweep.results}
    results = (result for sweep in sweeps for result in sweep.results if result.stage != SCREENING)
    throttled = [result for result in results if "throttled" in result.flag_names]
    for result in {result.trial: result for result in (*winners, *throttled) if not result.emulated}.values():
        rows = read_csv(folders[id(result)] / "nvml.csv")
        if any(row["power_w"] or row["sm_clock_mhz"] for row in rows):
            yield _chart(result.label, rows)


def _chart(caption: str, rows: Sequence[dict[str, str]]) -> Chart:
    shown = thinned(rows, _MOST_POINTS)
    data = []
    for index, column in enumerate(("power_w", "sm_clock_mhz")):
        points = {
            "x": [float(row["time_s"]) for row in shown],
            "y": [float(row[column]) if row[column] else None for row in shown],
        }
        data.append(series(index, column, mode="lines", yaxis=("y", "y2")[index], showlegend=False, **points))
    starts = [next(run) for _, run in groupby(rows, key=lambda row: row["phase"])]
    shapes, named = [], set()
    for start, end in pairwise([*starts, rows[-1]]):
        if colour := _SHADES.get(start["phase"]):
            shape = {
                "type": "rect",
                "yref": "paper",
                "x0": float(start["time_s"]),
                "x1": float(end["time_s"]),
                "y0": 0,
                "y1": 1,
            }
            shape |= {"fillcolor": colour, "opacity": 0.25, "line": {"width": 0}, "layer": "below"}
            name = "copies and checks" if colour == COLOURS[7] else start["phase"]
            shapes.append(shape | {"name": name, "showlegend": name not in named})
            named.add(name)
    power, clock = (
        axis("power (W)", domain=[0.45, 1], rangemode="tozero"),
        axis("SM clock (MHz)", domain=[0, 0.38], rangemode="tozero"),
    )
    return chart(caption, data, axis("time (s)", anchor="y2"), power, yaxis2=clock, shapes=shapes)
