"""A sweep among the earlier ones of its experiment: `compare`'s verdict, and each trial's time over the sweeps."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pipeline.errors import UsageError
from pipeline.report.cells import digits
from pipeline.report.charts import MOST_SERIES, Chart, axis, chart, grouped, plain, series
from pipeline.results.comparison import REGRESSIONS, VERDICTS, Change, compare_sweeps
from pipeline.results.folder import Sweep, sweeps_in
from pipeline.results.matching import trial_key
from pipeline.results.ranking import can_win, sweep_name
from pipeline.results.record import Result

_MOST_SWEEPS, _MOST_RESULTS, _MOST_TICKS = 60, 20_000, 5
_THRESHOLD = 0.025  # compare's default


def date(sweep: Sweep) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(sweep.manifest.started))


def commit(sweep: Sweep) -> str:
    sha, dash, state = sweep.manifest.environment.get("git_commit", "").partition("-")
    return f"{sha[:7]}{dash}{state}"


def described(sweep: Sweep) -> str:
    return f"{sweep_name(sweep)} ({', '.join(filter(None, (date(sweep), commit(sweep))))})"


def with_earlier(sweeps: Sequence[Sweep]) -> list[Sweep]:
    """From the oldest: those given, and earlier ones of the experiment beside them, cut down to the same problems."""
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


@dataclass(frozen=True)
class Verdict:
    """What `compare` says of the latest sweep."""

    base: Sweep
    new: Sweep
    changes: list[Change]

    @property
    def tone(self) -> str:
        verdicts = {change.verdict for change in self.changes}
        return "bad" if verdicts & {"slower", "broken"} else "flag" if verdicts & {"missing", "undecided"} else "good"

    @property
    def notable(self) -> list[Change]:
        found = [change for change in self.changes if change.verdict in (*REGRESSIONS, "faster", "mended")]
        return sorted(found, key=lambda change: (VERDICTS.index(change.verdict), -(change.ratio or [1])[0]))

    @property
    def tally(self) -> str:
        counts = Counter(change.verdict for change in self.changes)
        return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])

    @property
    def basis(self) -> str:
        return f"{sweep_name(self.new)} against {described(self.base)}, by compare with a threshold of {_THRESHOLD:.1%}"


def verdict(sweeps: Sequence[Sweep], given: Sequence[Sweep]) -> Verdict | None:
    """Compares the latest sweep with the last one before it that timed some of its trials in the same way."""
    *earlier, new = sweeps
    keys = {_key(result) for result in new.results}
    for base in reversed(earlier if new.manifest.kind == "sweep" else []):
        if any(can_win(result) and _key(result) in keys for result in base.results):
            with suppress(UsageError):  # compare refuses the pair
                whole = base if any(base is sweep for sweep in given) else base.folder.load()
                return Verdict(base, new, compare_sweeps(whole, new, _THRESHOLD))
    return None


def _key(result: Result) -> object:
    return trial_key(result), result.device, result.cache, result.timing


def span(sweeps: Sequence[Sweep]) -> str:
    return f"{len(sweeps)} sweeps, from {described(sweeps[0])} to {described(sweeps[-1])}. Higher is slower."


def _tick(sweep: Sweep) -> str:
    """A sweep's name on at most two short lines, over its commit."""
    name = sweep_name(sweep)
    name = name if len(name) <= 27 else f"{name[:13]}…{name[-13:]}"
    lines = [name] if len(name) <= 16 else [name[:11], name[11:]]
    return "<br>".join(plain(line) for line in (*lines, commit(sweep)) if line)


def charts(sweeps: Sequence[Sweep], given: Sequence[Sweep]) -> Iterator[Chart]:
    """For each kernel, the trials whose time moved most."""
    times = [{_key(each): each.metrics["time_ms"] for each in filter(can_win, sweep.results)} for sweep in sweeps]
    repeated = {
        _key(result): result
        for sweep in given
        for result in sweep.results
        if sum(_key(result) in found for found in times) > 1
    }
    names = list(map(described, sweeps))
    ticks = sorted(range(len(sweeps))[:: -1 - (len(sweeps) - 1) // _MOST_TICKS])
    x = axis("sweep and commit", tickvals=ticks, ticktext=[_tick(sweeps[tick]) for tick in ticks])
    x |= {"autotickangles": [0, -90], "range": [-len(sweeps) / 7, len(sweeps) * 8 / 7 - 1], "tickfont": {"size": 11}}
    # The range is at least 3% either way, so that noise looks small.
    y = axis("change in time since the first", zeroline=True, ticksuffix="%", autorangeoptions={"include": [-3, 3]})

    def course(result: Result) -> list[float | None]:
        known = [found.get(_key(result)) for found in times]
        earliest = next(filter(None, known))
        return [value and 100 * (value / earliest - 1) for value in known]

    by_movement = sorted(repeated.values(), key=lambda result: -max(abs(change or 0) for change in course(result)))
    for kernel, results in grouped(by_movement, lambda result: result.kernel).items():
        moved, data = results[:MOST_SERIES], []
        for index, result in enumerate(moved):
            known = [found.get(_key(result), 0) for found in times]
            hover = [f"{plain(name)}<br>{digits(value)} ms" for name, value in zip(names, known, strict=True)]
            latest = digits([*filter(None, known)][-1])
            name = f"{result.label.removeprefix(f'{kernel} ')}, now {latest}\N{NO-BREAK SPACE}ms"
            data.append(series(index, name, mode="lines+markers", y=course(result), hovertext=hover))
        most = f", the {len(moved)} of {len(results)} trials that moved most" if len(results) > len(moved) else ""
        yield chart(kernel + most, data, x, y)
