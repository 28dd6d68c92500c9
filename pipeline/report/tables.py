"""The report's tables, as rows of text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.code.files import read_text
from pipeline.report.cells import HEADERS, RESOURCES, cells, digits, filled, remarks
from pipeline.results.folder import Sweep
from pipeline.results.ranking import Best, conditions, groups, rank, title
from pipeline.results.record import Result

_MOST_LOGS, _LOG_CHARACTERS = 40, 4000
Row = dict[str, str]


@dataclass
class Table:
    headers: Sequence[str]
    rows: Sequence[Row]

    def __post_init__(self) -> None:
        self.headers = filled(self.headers, self.rows)


def _next_best(best: Best) -> str:
    if ties := best.ties:
        return f"ties with {', '.join(result.config_label for result in ties[:2])}" + ", ..." * (len(ties) > 2)
    if not best.runner_up:
        return ""
    return f"{best.runner_up.result.config_label}, {best.runner_up.behind:.1%} slower"


def winners(bests: Sequence[Best]) -> Table:
    several_devices = len({best.winner.device for best in bests}) > 1
    rows = []
    for best in bests:
        winner, metrics, (rate, unit) = best.winner, best.winner.metrics, best.winner.throughput
        row = {"problem": title(winner), "winner": winner.config_label, "next": _next_best(best)}
        row |= {"time ms": digits(metrics["time_ms"]), "rate": f"{digits(rate)} {unit}"}
        row["conditions"] = ", ".join([*[winner.device] * several_devices, conditions(winner), *winner.flag_names])
        if "vs_baseline" in metrics and winner.stage != "final":
            row["vs baseline"] = f"{metrics['vs_baseline']:.3f}x {winner.baseline}"
        rows.append(row)
    return Table(("problem", "winner", "vs baseline", "time ms", "rate", "next", "conditions"), rows)


def trials(results: Sequence[Result]) -> Table:
    several_cards = len({(result.host, result.gpu_uuid) for result in results}) > 1
    rows = []
    for place in (place for group in groups(results) for place in rank(group)):
        result, metrics = place.result, place.result.metrics
        row = cells(place) | {header: f"{metrics[name]:.0f}" for name, header in RESOURCES.items() if name in metrics}
        row |= {"problem": f"{title(result)} {result.stage}".strip(), "flags": "; ".join(remarks(result))[:300]}
        row["occupancy"] = f"{metrics['occupancy']:.0%}" if "occupancy" in metrics else ""
        row["where"] = f"{result.host} {result.device} {result.gpu_uuid[:12]}" if several_cards else ""
        rows.append(row)
    return Table(("problem", *HEADERS, *RESOURCES.values(), "occupancy", "where", "flags"), rows)


def _unfinished(sweep: Sweep) -> Iterator[tuple[str, str, str, Path | None]]:
    """The status, reason, name and log of each trial that has no time."""
    for result in sweep.results:
        log = sweep.folder.trial(result.trial) / ("compile.log" if result.status == "compile_error" else "worker.log")
        if result.status != "ok":
            yield result.status, result.reason, result.label, log if result.failed and log.exists() else None
    for name in sweep.not_run:
        yield "not run", "; ".join(sweep.manifest.troubles) or "the sweep ended before it", name, None


def failures(sweeps: Sequence[Sweep]) -> Table:
    """Failures first. Trials that share a reason share a row."""
    groups = defaultdict(list)
    for sweep in sweeps:
        for status, reason, name, log in _unfinished(sweep):
            groups[status, reason].append((name, log))
    rows: list[Row] = []
    for status, reason in sorted(groups, key=lambda group: group[0] == "skipped"):
        (name, log), *others = groups[status, reason]
        text = read_text(log)[:_LOG_CHARACTERS] if log and len(rows) < _MOST_LOGS else ""
        named = f"{name} and {len(others)} more" if others else name
        rows.append({"status": status, "trials": named, "reason": reason[:500], "log": text})
    return Table(("status", "trials", "reason"), rows)
