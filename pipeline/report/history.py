"""Each kernel's times over the sweeps of one experiment: those given, and the earlier ones in the same folder."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pipeline.errors import UsageError
from pipeline.report.charts import MOST_SERIES, Chart, axis, chart, grouped, plain, series
from pipeline.results.comparison import trial_key
from pipeline.results.folder import Sweep, sweeps_in
from pipeline.results.record import Result

_MOST_SWEEPS, _MOST_RESULTS = 60, 20_000


def date(sweep: Sweep) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(sweep.manifest.started))


def commit(sweep: Sweep) -> str:
    sha, dash, state = sweep.manifest.environment.get("git_commit", "").partition("-")
    return f"{sha[:7]}{dash}{state}"


def _with_earlier(sweeps: Sequence[Sweep]) -> list[Sweep]:
    latest = max(sweeps, key=lambda sweep: sweep.manifest.started)
    ours, found, room = latest.manifest, {sweep.manifest.id: sweep for sweep in sweeps}, _MOST_RESULTS
    series_of = ours.experiment, "sweep"
    problems = {name.rpartition("-")[0] for name in ours.trials}  # a name begins with the kernel, dtype and size
    for folder, manifest in sorted(sweeps_in(latest.folder.path.resolve().parent), key=lambda item: -item[1].started):
        is_earlier = manifest.started < ours.started and (manifest.experiment, manifest.kind) == series_of
        names = [name for name in manifest.trials if name.rpartition("-")[0] in problems]
        if is_earlier and manifest.id not in found and 0 < len(names) <= room and len(found) < _MOST_SWEEPS:
            with suppress(UsageError):  # of a later release
                found[manifest.id] = Sweep(folder, manifest, [*filter(None, map(folder.result, names))])
                room -= len(names)
    return sorted(found.values(), key=lambda sweep: sweep.manifest.started)


def _key(result: Result) -> object:
    return trial_key(result), result.device, result.cache, result.timing


def charts(given: Sequence[Sweep]) -> Iterator[Chart]:
    sweeps = _with_earlier(given)
    times = [
        {_key(result): result.metrics["time_ms"] for result in sweep.results if result.status == "ok"}
        for sweep in sweeps
    ]
    dates = [f"{date(sweep)}<br>{plain(commit(sweep))}" for sweep in sweeps]
    ticks = range(len(sweeps))[:: -1 - len(sweeps) // 5]
    x = axis("date and commit", tickvals=[*ticks], ticktext=[dates[tick] for tick in ticks])
    y = axis("time against the first (%)", zeroline=True, autorangeoptions={"include": [-3, 3]})  # noise looks small
    repeated = {
        _key(result): result
        for sweep in given
        for result in sweep.results
        if sum(_key(result) in found for found in times) > 1
    }

    def course(result: Result) -> list[float | None]:
        known = [found.get(_key(result)) for found in times]
        earliest = next(filter(None, known))
        return [value and 100 * (value / earliest - 1) for value in known]

    for kernel, results in grouped(repeated.values(), lambda result: result.kernel).items():
        moved = sorted(results, key=lambda result: -max(abs(change or 0) for change in course(result)))[:MOST_SERIES]
        data = []
        for index, result in enumerate(moved):
            hover = [f"{day}<br>{found.get(_key(result), 0):.4g} ms" for day, found in zip(dates, times, strict=True)]
            name = result.label.removeprefix(f"{kernel} ")
            data.append(series(index, name, mode="lines+markers", y=course(result), hovertext=hover))
        caption = kernel + f", the {len(moved)} of {len(results)} trials that moved most" * (len(results) > len(moved))
        yield chart(caption, data, x, y)
