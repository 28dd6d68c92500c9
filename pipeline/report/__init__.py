"""`report.html`, which needs nothing beside it, and its summary in Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from pipeline.report import finals, history, parameters, roofline, speed, tables, traces, trade_offs
from pipeline.report.cells import Wording
from pipeline.results import ranking
from pipeline.results.folder import Sweep
from pipeline.results.ratios import STATED_TOLERANCE, over_shapes
from pipeline.results.record import Result, pairs

_MOST_CHARTS, _MOST_KERNELS = 24, 6
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~@#!]|(?<!\w)_|_(?!\w)")
_FINAL = (
    "Screening is rough: it times each configuration briefly, to find the leaders. The final decides: it times each "
    "of those in full, side by side with the screening's front runner."
)
_ROUGH = "In a tuning, these rest on the rough screening, except for the finalists."


@dataclass
class Section:
    heading: str
    figures: list[dict[str, Any]]
    has_more: bool
    lead: str

    @classmethod
    def of(cls, heading: str, figures: Iterable[dict[str, Any]], lead: str = "") -> "Section":
        found = list(islice(figures, _MOST_CHARTS + 1))
        return cls(heading, found[:_MOST_CHARTS], len(found) > _MOST_CHARTS, lead)


def _subject(sweep: Sweep) -> str:
    """What a sweep ran, in a few words."""
    own = [result for result in sweep.results if result.stage or not ranking.is_baseline(result)]
    kernels = list(dict.fromkeys(result.kernel for result in own or sweep.results))
    named = ", ".join(kernels) if len(kernels) <= _MOST_KERNELS else f"{len(kernels)} kernels"
    baselines = dict.fromkeys(ranking.against(each) for each in own if each.baseline and each.stage != ranking.FINAL)
    words = ["A tuning" if sweep.manifest.kind == "tune" else "A sweep", named and f"of {named}"]
    words += [f"against {', '.join(baselines)}"] if baselines else []
    if sweep.manifest.experiment not in ("", "kernels", ranking.sweep_name(sweep), *kernels):
        words.append(f"(experiment {sweep.manifest.experiment})")
    return " ".join(filter(None, words))


def _facts(sweep: Sweep) -> dict[str, str]:
    environment = sweep.manifest.environment
    tools = pairs({name: environment[name] for name in ("driver", "nvcc", "compiler") if name in environment})
    device = environment.get("gpu") or f"emulated on {environment.get('cpu', 'the CPU')}"
    return {
        "name": ranking.sweep_name(sweep),
        "subject": _subject(sweep),
        "status_counts": ranking.status_counts(sweep),
        "about": " · ".join(filter(None, (history.date(sweep), device, tools, history.commit(sweep)))),
        "command": sweep.manifest.command,
    }


def _inert(cell: tables.Cell) -> str:
    """A cell as text that Markdown leaves alone."""
    text = cell if isinstance(cell, str) else " ".join(piece.text for piece in cell)
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


class _Page:
    """What the page and the summary are both made from."""

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.sweeps, self.history = sweeps, history.with_earlier(sweeps)
        # Of a trial that was repeated, only the latest run counts: it would tie with itself.
        oldest_first = sorted(sweeps, key=lambda sweep: sweep.manifest.started)
        self.results = [*{result.trial: result for sweep in oldest_first for result in sweep.results}.values()]
        self.wording = Wording(self.results)
        self.bests, self.ratios = ranking.best_of_each(self.results), over_shapes(self.results)

    def sections(self) -> list[Section]:
        results, wording, winners = self.results, self.wording, [best.winner for best in self.bests]
        trusted = list(filter(ranking.can_win, results))
        # A tuning stands for its winner alone, so that no chart puts a loser of the final on top.
        decided: list[Result] = [result for result in trusted if not result.stage]
        decided += [winner for winner in winners if winner.stage]
        rough = _ROUGH if any(result.stage == ranking.SCREENING for result in results) else ""
        energy = Section.of("Time against energy", trade_offs.energy(results), rough)
        found = [
            Section.of("Against the baseline", speed.ratios(self.ratios, wording)),
            Section.of("The final", finals.finals(results, wording), _FINAL),
            Section.of("Rates", speed.rates(decided, wording)),
            Section.of("What each parameter costs", parameters.effects(results, wording), rough),
            Section.of("Heat maps", parameters.heat_maps(results, wording), rough),
            Section.of("Time against error", trade_offs.error(results)),
            Section.of("Roofline", roofline.rooflines(decided)),
            Section.of("Power and clocks", traces.charts(self.sweeps, winners)),
            Section.of("History", history.charts(self.history, self.sweeps), history.span(self.history)),
        ]
        # Where joules decide, the trade against time comes right after the final. Otherwise it follows the heat maps.
        found.insert(2 if any(winner.objective == "energy" for winner in winners) else 5, energy)
        return [section for section in found if section.figures]

    def render(self, template: str, **values: Any) -> str:
        loader, is_html = FileSystemLoader(Path(__file__).parent), template.endswith(".html")
        environment = Environment(loader=loader, autoescape=is_html, trim_blocks=True, lstrip_blocks=True)
        environment.filters["inert"] = _inert
        verdict = history.verdict(self.history, self.sweeps)
        return environment.get_template(template).render(
            name=", ".join(dict.fromkeys(map(ranking.sweep_name, self.sweeps))),
            facts=list(map(_facts, self.sweeps)),
            emulated=any(result.emulated for result in self.results),
            tolerant=list(dict.fromkeys(each.kernel for each in self.results if STATED_TOLERANCE in each.flag_names)),
            verdict=verdict,
            changes=tables.changes(verdict.notable if verdict else []),
            doubted=tables.doubted(self.results, self.wording),
            means=[(self.wording.setting(each.worst), str(each)) for each in chain(*self.ratios) if each.has_many],
            common=self.wording.common,
            winners=tables.winners(self.bests, self.wording),
            failures=tables.failures(self.sweeps),
            **values,
        )


def as_markdown(sweeps: Sequence[Sweep]) -> str:
    return _Page(sweeps).render("summary.md")


def as_html(sweeps: Sequence[Sweep]) -> str:
    from plotly.offline import get_plotlyjs

    page = _Page(sweeps)
    trials = tables.trials(page.results, page.wording)
    return page.render("report.html", sections=page.sections(), trials=trials, plotly=get_plotlyjs())
