"""`report.html`, which needs nothing beside it, and its summary in Markdown."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from pipeline.results.folder import Sweep
from pipeline.results.record import Result, pairs
from pipeline.review.cells import HEADERS, cells, digits, remarks
from pipeline.review.ranking import Standing, census, conditions, contests, rank, standings, title
from pipeline.review.report import charts, history, traces
from pipeline.spec.files import read_text

_RESOURCES = {"registers": "registers", "spill_bytes": "spills B", "shared_bytes": "shared B"}
_MOST_CHARTS, _MOST_LOGS, _LOG_CHARACTERS = 24, 40, 4000
Row = dict[str, str]


def _winner_row(standing: Standing, with_device: bool) -> Row:
    winner, metrics, second = standing.winner, standing.winner.metrics, standing.runner_up
    rate, unit = winner.throughput
    row = {
        "problem": title(winner),
        "winner": winner.entrant,
        "time ms": digits(metrics["time_ms"]),
        "rate": f"{digits(rate)} {unit}",
    }
    if "vs_baseline" in metrics and winner.stage != "final":
        row["vs baseline"] = f"{metrics['vs_baseline']:.3f}x {winner.baseline}"
    if standing.ties:
        others = ", ".join(result.entrant for result in standing.ties[:2]) + ", ..." * (len(standing.ties) > 2)
        row["next"] = f"ties with {others}"
    elif second:
        by_ratio = "vs_baseline" in metrics and "vs_baseline" in second.metrics
        lead = (
            metrics["vs_baseline"] / second.metrics["vs_baseline"]
            if by_ratio
            else second.metrics["time_ms"] / metrics["time_ms"]
        )
        row["next"] = f"{second.entrant}, {lead - 1:.1%} slower"
    flags = (flag.partition(":")[0] for flag in winner.flags)
    return row | {"conditions": ", ".join([*[winner.device] * with_device, conditions(winner), *flags])}


def _trial_rows(results: Sequence[Result], with_place: bool) -> list[Row]:
    rows = []
    for place in (place for contest in contests(results) for place in rank(contest)):
        result, metrics = place.result, place.result.metrics
        row = {
            "problem": f"{title(result)} {result.stage}".strip(),
            **cells(place),
            "flags": "; ".join(remarks(result))[:300],
        }
        row |= {header: f"{metrics[name]:.0f}" for name, header in _RESOURCES.items() if name in metrics}
        row["occupancy"] = f"{metrics['occupancy']:.0%}" if "occupancy" in metrics else ""
        rows.append(row | {"where": f"{result.host} {result.device} {result.gpu_uuid[:12]}" * with_place})
    return rows


def _mishaps(sweeps: Sequence[Sweep]) -> list[Row]:
    """Failures first. Trials that share a reason share a row."""
    groups: dict[tuple[str, str], list[tuple[str, Path | None]]] = {}
    for sweep in sweeps:
        for result in sweep.results:
            if result.status != "ok":
                log = sweep.folder.trial(result.trial) / (
                    "compile.log" if result.status == "compile_error" else "worker.log"
                )
                groups.setdefault((result.status, result.reason), []).append(
                    (result.label, log if result.failed else None)
                )
        for name in sweep.not_run:
            groups.setdefault(
                ("not run", "; ".join(sweep.manifest.troubles) or "the sweep ended before it"), []
            ).append((name, None))
    rows = []
    for index, ((status, reason), trials) in enumerate(
        sorted(groups.items(), key=lambda item: item[0][0] == "skipped")
    ):
        label, path = trials[0]
        text = read_text(path)[:_LOG_CHARACTERS] if path and index < _MOST_LOGS and path.exists() else ""
        rows.append(
            {
                "status": status,
                "trials": label + f" and {len(trials) - 1} more" * (len(trials) > 1),
                "reason": reason[:500],
                "log": text,
            }
        )
    return rows


def _table(rows: Sequence[Row], headers: Sequence[str]) -> dict[str, Any]:
    return {"headers": [header for header in headers if any(row.get(header) for row in rows)], "rows": rows}


def _facts(sweep: Sweep) -> Row:
    manifest = sweep.manifest
    shown = {name: value for name, value in manifest.environment.items() if name in ("driver", "nvcc", "compiler")}
    device = manifest.environment.get("gpu") or f"emulated on {manifest.environment.get('cpu', 'the CPU')}"
    words = [
        time.strftime("%Y-%m-%d %H:%M", time.localtime(manifest.started)),
        device,
        pairs(shown),
        history.commit(sweep),
    ]
    return {"census": census(sweep), "about": " · ".join(filter(None, words)), "command": manifest.command}


def _summary(sweeps: Sequence[Sweep]) -> dict[str, Any]:
    results = [result for sweep in sweeps for result in sweep.results]
    latest = {result.trial: result for result in sorted(results, key=lambda result: result.finished)}
    current = [result for result in results if latest[result.trial] is result]  # a repeat would tie with itself
    several = len({result.environment.get("gpu") for result in results}) > 1
    rows = [_winner_row(standing, several) for standing in standings(current)]
    return {
        "name": ", ".join(dict.fromkeys(sweep.manifest.experiment or "trial" for sweep in sweeps)),
        "facts": list(map(_facts, sweeps)),
        "emulated": any(result.emulated for result in results),
        "winners": _table(rows, ("problem", "winner", "vs baseline", "time ms", "rate", "next", "conditions")),
        "mishaps": _table(_mishaps(sweeps), ("status", "trials", "reason")),
        "current": current,
    }


def _render(template: str, **values: Any) -> str:
    is_html = template.endswith(".html")
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=is_html, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["inert"] = lambda text: re.sub(
        r"([\\`*\[\]<>|&$~@#!]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split())
    )
    return environment.get_template(template).render(values)


def as_markdown(sweeps: Sequence[Sweep]) -> str:
    return _render("summary.md", **_summary(sweeps))


def as_html(sweeps: Sequence[Sweep]) -> str:
    from plotly.offline import get_plotlyjs

    summary = _summary(sweeps)
    results = summary["current"]
    timed = [result for result in results if result.status == "ok"]
    sections = {
        "Rates": charts.rates(timed),
        "Parameters": charts.heat_maps(timed),
        "Roofline": charts.rooflines(timed),
        "Time against energy": charts.trade_offs(timed, "energy_j", "energy per run (J)"),
        "Time against error": charts.trade_offs(timed, "error", "error (relative)"),
        "Power and clocks": traces.charts(sweeps, [standing.winner for standing in standings(results)]),
        "History": history.charts(sweeps),
    }
    drawn = {name: charts.first(figures, _MOST_CHARTS) for name, figures in sections.items()}
    rows = _trial_rows(results, len({(result.host, result.gpu_uuid) for result in results}) > 1)
    return _render(
        "report.html",
        **summary,
        sections={name: found for name, found in drawn.items() if found[0]},
        trials=_table(rows, ("problem", *HEADERS, *_RESOURCES.values(), "occupancy", "where", "flags")),
        plotly=get_plotlyjs(),
    )
