"""`report.html`, which needs nothing beside it, and its summary in Markdown."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from pipeline.report import charts, history, tables, traces
from pipeline.results.folder import Sweep
from pipeline.results.ranking import best_of_each, can_win, status_counts
from pipeline.results.record import Result, pairs

_MOST_CHARTS = 24
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~@#!]|(?<!\w)_|_(?!\w)")


def _facts(sweep: Sweep) -> dict[str, str]:
    environment = sweep.manifest.environment
    tools = pairs({name: environment[name] for name in ("driver", "nvcc", "compiler") if name in environment})
    device = environment.get("gpu") or f"emulated on {environment.get('cpu', 'the CPU')}"
    about = " · ".join(filter(None, (history.date(sweep), device, tools, history.commit(sweep))))
    return {"status_counts": status_counts(sweep), "about": about, "command": sweep.manifest.command}


def _current(sweeps: Sequence[Sweep]) -> list[Result]:
    """Of a trial that was repeated, the latest run: it would tie with itself."""
    oldest_first = sorted(sweeps, key=lambda sweep: sweep.manifest.started)
    return [*{result.trial: result for sweep in oldest_first for result in sweep.results}.values()]


def _render(template: str, sweeps: Sequence[Sweep], **values: Any) -> str:
    loader, is_html = FileSystemLoader(Path(__file__).parent), template.endswith(".html")
    environment = Environment(loader=loader, autoescape=is_html, trim_blocks=True, lstrip_blocks=True)
    environment.filters["inert"] = lambda text: _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))
    return environment.get_template(template).render(
        name=", ".join(dict.fromkeys(sweep.manifest.experiment or "trial" for sweep in sweeps)),
        facts=list(map(_facts, sweeps)),
        emulated=any(result.emulated for sweep in sweeps for result in sweep.results),
        failures=tables.failures(sweeps),
        **values,
    )


def as_markdown(sweeps: Sequence[Sweep]) -> str:
    return _render("summary.md", sweeps, winners=tables.winners(best_of_each(_current(sweeps))))


def as_html(sweeps: Sequence[Sweep]) -> str:
    from plotly.offline import get_plotlyjs

    results = _current(sweeps)
    timed, best = list(filter(can_win, results)), best_of_each(results)
    sections = {
        "Rates": charts.rates(timed),
        "Parameters": charts.heat_maps(timed),
        "Roofline": charts.rooflines(timed),
        "Time against energy": charts.trade_offs(timed, "energy_j", "energy per run (J)"),
        "Time against error": charts.trade_offs(timed, "error", "error (relative)"),
        "Power and clocks": traces.charts(sweeps, [each.winner for each in best]),
        "History": history.charts(sweeps),
    }
    drawn = {name: charts.first(figures, _MOST_CHARTS) for name, figures in sections.items()}
    return _render(
        "report.html",
        sweeps,
        winners=tables.winners(best),
        sections={name: found for name, found in drawn.items() if found[0]},
        trials=tables.trials(results),
        plotly=get_plotlyjs(),
    )
