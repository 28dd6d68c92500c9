"""The report's tables. A cell is text, or a few pieces of text that each have a style."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pipeline.code.files import read_text
from pipeline.report.cells import RATES, RESOURCES, Wording, cells, digits, filled, ran, remarks, short_labels
from pipeline.results.comparison import REGRESSIONS, Change
from pipeline.results.folder import Sweep
from pipeline.results.ranking import (
    AGAINST_BASELINE,
    FINAL,
    SCREENING,
    Best,
    Place,
    against,
    doubt,
    groups,
    is_baseline,
    rank,
    shape_label,
    tuning_key,
)
from pipeline.results.record import Result, pairs

_MOST_LOGS, _LOG_CHARACTERS, _REASON_CHARACTERS = 40, 4000, 500
_STAGES = ("", FINAL, AGAINST_BASELINE)  # and after these, the screening


class Piece(NamedTuple):
    text: str
    style: str  # a class in report.css: name, aside, flag, bad or good


Cell = str | list[Piece]


@dataclass
class Row:
    cells: dict[str, Cell]
    style: str = ""
    log: str = ""


@dataclass
class Table:
    headers: Sequence[str]
    rows: Sequence[Row]
    numeric: Sequence[str] = field(default=())  # the headers of columns that stand to the right

    def __post_init__(self) -> None:
        self.headers = filled(self.headers, [row.cells for row in self.rows])


def _pieces(*pieces: tuple[str, str]) -> list[Piece]:
    return [Piece(text, style) for text, style in pieces if text]


def _configuration(result: Result) -> Cell:
    return _pieces((result.kernel, "name"), (pairs(result.params), "aside"))


def _problem(result: Result, wording: Wording, stage: str = "") -> Cell:
    return _pieces((shape_label(result), "plain"), (", ".join(filter(None, (wording.setting(result), stage))), "aside"))


def _ratio(result: Result | None) -> Cell:
    if not result or result.status != "ok" or "vs_baseline" not in result.metrics:
        return ""
    return _pieces((f"{result.metrics['vs_baseline']:.3f}x", "plain"), (against(result, in_full=True), "aside"))


def _flags(result: Result, flags: Iterable[str]) -> list[Piece]:
    """Why a result failed or is doubted, in red, and its other flags."""
    found = []
    if result.status != "ok":
        reason = f"{result.status}: {result.reason[:_REASON_CHARACTERS]}"
        found.append(Piece(reason, "bad" if result.failed else "aside"))
    if doubt(result):
        found.append(Piece(f"doubted, {doubt(result)}", "bad"))
    return found + [Piece(flag[:_REASON_CHARACTERS], "flag") for flag in flags if flag != doubt(result)]


def _next_best(best: Best) -> str:
    others = best.ties or ([best.runner_up.result] if best.runner_up else [])
    labels = short_labels([best.winner, *others[:2]])[1:]
    if best.ties:
        return f"ties with {', '.join(labels)}" + (f" and {len(others) - 2} more" if others[2:] else "")
    if not best.runner_up:
        return ""
    behind, cost = best.runner_up.behind, best.winner.objective
    return f"{labels[0]}, {behind:.1%} more {cost}" if behind < 1 else f"{labels[0]}, {1 + behind:.1f} times the {cost}"


def winners(bests: Sequence[Best], wording: Wording) -> Table:
    rows = []
    for best in bests:
        winner, (rate, unit) = best.winner, best.winner.throughput
        row: dict[str, Cell] = {**cells(Place(winner))}
        row |= {"problem": _problem(winner, wording), "winner": _configuration(winner), "next": _next_best(best)}
        row |= {"rate": f"{digits(rate)} {unit}", "flags": _flags(winner, best.flags)}
        row["speed vs"] = _ratio(best.beside_baseline)
        if winner.stage == SCREENING:
            row["flags"] = [Piece("rough: the tuning ended before its final", "flag"), *_flags(winner, best.flags)]
        elif winner.stage != FINAL and is_baseline(winner):
            row["speed vs"] = _pieces(("is the baseline", "aside"))
        rows.append(Row(row))
    headers = ("problem", "winner", "ran", "time ms", "speed vs", "joules", "flags", "rate", "next")
    return Table(headers, rows, ("time ms", "speed vs", "joules", "rate"))


def _in_order(results: Sequence[Result]) -> list[list[Result]]:
    """The groups, with every tuning's final before any screening."""
    return sorted(groups(results), key=lambda group: group[0].stage not in _STAGES)


def trials(results: Sequence[Result], wording: Wording) -> Table:
    several_cards = len({(result.host, result.gpu_uuid) for result in results}) > 1
    decided = {tuning_key(result) for result in results if result.stage == FINAL}
    rows = []
    for group in _in_order(results):
        stage = group[0].stage
        is_ranked = stage != AGAINST_BASELINE and not (stage == SCREENING and tuning_key(group[0]) in decided)
        problems = {op: _problem(result, wording, stage) for op, result in {each.op: each for each in group}.items()}
        for position, place in enumerate(rank(group)):
            result, metrics = place.result, place.result.metrics
            row: dict[str, Cell] = {**cells(place if is_ranked else Place(result))}
            row |= {header: f"{metrics[name]:.0f}" for name, header in RESOURCES.items() if name in metrics}
            row |= {"kernel": _configuration(result), "speed vs": _ratio(result), "problem": problems[result.op]}
            row |= {"flags": _flags(result, result.flags), "remarks": "; ".join(remarks(result))[:_REASON_CHARACTERS]}
            row["occupancy"] = f"{metrics['occupancy']:.0%}" if "occupancy" in metrics else ""
            row["where"] = f"{result.host} {result.device} {result.gpu_uuid[:12]}" if several_cards else ""
            styles = {"first": position == 0, "doubted": doubt(result), "rough": stage == SCREENING}
            rows.append(Row(row, " ".join(name for name, applies in styles.items() if applies)))
    figures = ("#", "±", *RATES, "roofline", "error", *RESOURCES.values(), "occupancy")
    leading = ("time ms", "speed vs", "joules")
    headers = ("kernel", *leading, "flags", "ran", "problem", *figures, "where", "remarks")
    return Table(headers, rows, (*leading, *figures))


def doubted(results: Sequence[Result], wording: Wording) -> Table:
    rows = []
    for result in filter(doubt, results):
        row = {"kernel": _configuration(result), "ran": ran(result), "time ms": digits(result.metrics["time_ms"])}
        row |= {"flags": _flags(result, []), "problem": _problem(result, wording, result.stage)}
        rows.append(Row(row))
    return Table(("kernel", "ran", "time ms", "flags", "problem"), rows, ("time ms",))


def changes(found: Sequence[Change]) -> Table:
    rows = []
    for change in found:
        verdict = _pieces((change.verdict, "bad" if change.verdict in REGRESSIONS else "good"))
        row: dict[str, Cell] = {"trial": change.label, "verdict": verdict, "note": change.remarks[:_REASON_CHARACTERS]}
        for header, result in (("before ms", change.base), ("now ms", change.new)):
            row[header] = digits(result.metrics["time_ms"]) if result and "time_ms" in result.metrics else ""
        row["time"] = f"{change.ratio[0] - 1:+.1%}" if change.ratio else ""
        rows.append(Row(row))
    figures = ("time", "before ms", "now ms")
    return Table(("trial", "verdict", *figures, "note"), rows, figures)


def _unfinished(sweep: Sweep) -> Iterator[tuple[str, str, str, Path | None]]:
    """The status, reason, name and log of each trial that has no time."""
    for result in sweep.results:
        log = sweep.folder.trial(result.trial) / ("compile.log" if result.status == "compile_error" else "worker.log")
        if result.status != "ok":
            yield result.status, result.reason, result.label, log if result.failed and log.exists() else None
    for name in sweep.not_run:
        yield "not run", "; ".join(sweep.manifest.troubles) or "the sweep ended before it", name, None


def failures(sweeps: Sequence[Sweep]) -> Table:
    """Failures first, and then skips. Trials that share a reason share a row."""
    groups = defaultdict(list)
    for sweep in sweeps:
        for status, reason, name, log in _unfinished(sweep):
            groups[status, reason].append((name, log))
    rows: list[Row] = []
    for status, reason in sorted(groups, key=lambda group: group[0] == "skipped"):
        (name, log), *others = groups[status, reason]
        text = read_text(log)[:_LOG_CHARACTERS] if log and len(rows) < _MOST_LOGS else ""
        named = f"{name} and {len(others)} more" if others else name
        shown = _pieces((status, "aside" if status == "skipped" else "bad"))
        rows.append(Row({"status": shown, "trials": named, "reason": reason[:_REASON_CHARACTERS]}, log=text))
    return Table(("trials", "status", "reason"), rows)
