"""What each parameter does to a kernel's speed: ranked effects, and heat maps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pipeline.report import charts
from pipeline.report.cells import Wording, thinned
from pipeline.report.charts import Chart, axis, grouped
from pipeline.results.ranking import FINAL, SCREENING, Place, groups, rank, shape_label, tuning_key
from pipeline.results.record import Result, pairs

_MOST_VALUES, _MOST_CELLS_ACROSS, _MOST_NUMBERS_ACROSS = 16, 200, 5
_FULL_GRID = 0.7
_FEWEST_TRIED = 3  # configurations with a value, for the best of them to speak for it
_UNSURE = "A value with ? was tried only once or twice, so other parameters may be to blame. The order ignores it."


@dataclass(frozen=True)
class Effect:
    """One parameter's values, each with how far the best configuration that has it is behind the best of all."""

    name: str
    behind: dict[Any, float]
    unsure: frozenset[Any]  # values that a search tried so seldom that the other parameters may be to blame

    @property
    def most(self) -> float:
        return max(behind for value, behind in self.behind.items() if value not in self.unsure)

    @property
    def is_known(self) -> bool:
        return len(self.behind) - len(self.unsure) > 1


def _in_order(value: Any) -> tuple[bool, Any]:
    return (True, str(value)) if isinstance(value, str | None) else (False, value)


def _standings(results: Sequence[Result]) -> Iterator[list[Place]]:
    """For each kernel and problem, its configurations from the best down.

    In a tuning, the finalists stand as they did in the final, so that no loser of it comes before the winner.
    """
    finals = grouped((result for result in results if result.stage == FINAL), tuning_key)
    for group in groups(result for result in results if result.stage in ("", SCREENING)):
        for kernel, own in grouped(group, lambda result: result.kernel).items():
            decided = finals.get(tuning_key(own[0]), []) if own[0].stage else []
            finalists = [result for result in decided if result.kernel == kernel]
            labels = {result.config_label for result in finalists}
            places = [place for place in rank(own) if place.result.config_label not in labels]
            places = [place for place in rank(finalists) + places if place.rank]
            if len(places) > 1:
                yield places


def _count(places: Sequence[Place], *names: str) -> int:
    return len({tuple(map(place.result.params.get, names)) for place in places})


def _swept(places: Sequence[Place]) -> list[str]:
    """The parameters that vary. Where one or two of them span a sweep's grid, the others only follow from those."""
    varied = [name for name in places[0].result.params if _count(places, name) > 1]
    if not places[0].result.stage:
        for pair in combinations(varied, 2):
            cells = _count(places, pair[0]) * _count(places, pair[1])
            if _count(places, *pair) == len(places) >= _FULL_GRID * cells:
                return list(pair)
    return varied


def _is_sure(name: str, places: Sequence[Place], winner: Result) -> bool:
    """Whether enough configurations have one value, or one of them differs from the winner in nothing else."""
    alike = (place.result.params | {name: winner.params.get(name)} == winner.params for place in places)
    return len(places) >= _FEWEST_TRIED or any(alike)


def _effects(places: Sequence[Place]) -> list[Effect]:
    winner, names, found = places[0].result, _swept(places), []
    is_sample = winner.stage and len(places) < _FULL_GRID * math.prod(_count(places, name) for name in names)
    for name in names:
        by_value: dict[Any, list[Place]] = {}
        for place in places:
            by_value.setdefault(place.result.params.get(name), []).append(place)
        behind = {value: min(place.behind for place in by_value[value]) for value in sorted(by_value, key=_in_order)}
        unsure = (value for value, own in by_value.items() if is_sample and not _is_sure(name, own, winner))
        found.append(Effect(name, behind, frozenset(unsure)))
    return sorted(found, key=lambda effect: -effect.most)


def _text(value: Any) -> str:
    return pairs({"": value}).removeprefix("=")


def _caption(winner: Result, wording: Wording) -> str:
    return f"{winner.kernel} on {wording.problem(winner)}"


def _values(effect: Effect, chosen: Any) -> list[dict[str, Any]]:
    """A parameter's values for the page. Of many, the winner's, the worst, and a few in between."""
    kept = {chosen, max(effect.behind, key=effect.behind.__getitem__), *thinned(list(effect.behind), _MOST_VALUES)}
    found = []
    for value in filter(kept.__contains__, effect.behind):
        behind, shown = effect.behind[value], {"value": _text(value)}
        cost = f"+{behind:.1%}" if behind < 0.1 else f"+{behind:.0%}"
        if value == chosen:
            found.append(shown | {"cost": "★", "style": "chosen"})
        elif value in effect.unsure:
            found.append(shown | {"cost": f"{cost}?", "style": "unsure"})
        else:
            found.append(shown | {"cost": cost, "style": f"shade{sum(behind > step for step in (0.02, 0.1, 0.5))}"})
    return found


def effects(results: Sequence[Result], wording: Wording) -> Iterator[dict[str, Any]]:
    """For each kernel and problem, its parameters from the one that matters most."""
    for places in _standings(results):
        winner, found = places[0].result, _effects(places)
        rows = [{"name": each.name, "cells": _values(each, winner.params.get(each.name))} for each in found]
        if rows:
            cost = "energy" if winner.objective == "energy" else "time"
            note = (
                f"The parameter that matters most is first. ★ marks the winner's value. Any other has the extra {cost} "
                f"of the best configuration with that value, among the {len(places)} that passed."
            )
            notes = [note, _UNSURE] if any(each.unsure for each in found) else [note]
            yield {"caption": _caption(winner, wording), "effects": rows, "notes": notes}


def heat_maps(results: Sequence[Result], wording: Wording) -> Iterator[Chart]:
    """Over pairs of parameters, from those that matter most, or over the only one and the shape."""
    lone: dict[tuple[str, str, str], list[Sequence[Place]]] = {}
    standings = list(_standings(results))
    for places in standings:
        winner, names = places[0].result, [effect.name for effect in _effects(places) if effect.is_known]
        if len(names) == 1:
            lone.setdefault((winner.kernel, wording.setting(winner), names[0]), []).append(places)
            continue
        # An odd one out goes with the first. With many problems, each gets only its first pair.
        couples = list(zip(names[::2], [*names[1::2], *names[:1]], strict=False))
        for across, down in couples if len(standings) <= 2 else couples[:1]:
            rows: dict[Any, list[Place]] = {}
            for place in places:
                rows.setdefault(place.result.params.get(down), []).append(place)
            ordered = {_text(value): rows[value] for value in sorted(rows, key=_in_order)}
            yield _heat_map(_caption(winner, wording), ordered, across, down, [winner])
    for (kernel, setting, name), shapes in lone.items():
        if len(shapes) > 1:
            by_shape = {shape_label(places[0].result): places for places in shapes}
            yield _heat_map(f"{kernel} on {setting}", by_shape, name, "", [places[0].result for places in shapes])


def _heat_map(
    caption: str, rows: Mapping[str, Sequence[Place]], across: str, down: str, winners: Sequence[Result]
) -> Chart:
    """A cell is the best of its configurations, as a percentage of its problem's winner."""
    rows = {label: rows[label] for label in list(rows)[:_MOST_CELLS_ACROSS]}
    values = {place.result.params.get(across) for row in rows.values() for place in row}
    columns, starred = sorted(values, key=_in_order)[:_MOST_CELLS_ACROSS], set(map(id, winners))
    has_room = len(columns) <= _MOST_NUMBERS_ACROSS and len(rows) <= 16
    shares, texts = [], []
    for row in rows.values():
        best: dict[Any, Place] = {}
        for place in sorted(row, key=lambda each: each.behind):
            best.setdefault(place.result.params.get(across), place)
        shares.append([100 / (1 + best[value].behind) if value in best else None for value in columns])
        stars = ["★" if value in best and id(best[value].result) in starred else "" for value in columns]
        numbers = [str(int(share)) if share and has_room else "" for share in shares[-1]]
        texts.append([star or number for star, number in zip(stars, numbers, strict=True)])
    labels = {"x": [charts.plain(_text(value)) for value in columns], "y": [*map(charts.plain, rows)]}
    # The scale reaches at least down to a half, or a loss of a few percent would look like the worst there is.
    lowest = min(50, *(share for row in shares for share in row if share))
    heat: Chart = {"type": "heatmap", **labels, "z": shares, "zmin": lowest}
    heat |= {"text": texts, "texttemplate": "%{text}", "colorscale": "Viridis", "hoverongaps": False, "zmax": 100}
    measure = "work per joule" if winners[0].objective == "energy" else "speed"
    heat["colorbar"] = {"ticksuffix": "%", "thickness": 12}
    heat["hovertemplate"] = "%{x}, %{y}: %{z:.1f}%<extra></extra>"
    axes = [axis(name, type="category", showgrid=False, autotickangles=[0, -90]) for name in (across, down)]
    note = f"The best {measure} in each cell, as a percentage of the winner's (★)."
    return charts.chart(caption, [heat], axes[0], axes[1], [note], showlegend=False)
