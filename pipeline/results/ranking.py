"""Which results may be compared, and in what order they finish."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.results.folder import Sweep
from pipeline.results.record import Result, pairs

# Times drift by about this much between trials, which the samples within one trial cannot show.
_DRIFT = 0.005


@dataclass(frozen=True)
class Place:
    result: Result
    rank: int | None = None
    tied: bool = False


def groups(results: Iterable[Result]) -> list[list[Result]]:
    """Groups the results that solved one problem under the same conditions."""
    groups: dict[object, list[Result]] = {}
    for result in results:
        hardware = result.environment.get("gpu"), result.emulated
        conditions = result.cache, result.timing, result.baseline, result.stage
        groups.setdefault((result.problem, conditions, hardware), []).append(result)
    return list(groups.values())


def deciding_groups(results: Sequence[Result]) -> list[list[Result]]:
    """The groups, without a screening that led to a final."""
    decided = {result.problem for result in results if result.stage == "final" and result.status == "ok"}
    return groups(result for result in results if result.stage != "screening" or result.problem not in decided)


def title(result: Result) -> str:
    """The problem, and its data where that is not the default."""
    data = "" if set(re.findall(r"=(\S+)", result.inputs)) <= {"uniform"} else result.inputs
    seed = f"seed={result.seed}" if result.seed else ""
    return " ".join(filter(None, (result.op, result.dtype, result.size, pairs(result.options), data, seed)))


def conditions(result: Result) -> str:
    cache = "emulated on the CPU" if result.emulated else f"{result.cache} cache"
    return ", ".join(filter(None, (cache, f"{result.timing} timing", result.stage)))


def status_counts(sweep: Sweep) -> str:
    counts: Counter[str] = Counter(result.status for result in sweep.results)
    counts["not run"] = len(sweep.not_run)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common() if count) or "no trials"


def _cost(result: Result, by_ratio: bool) -> tuple[float, float, float]:
    """The median and its interval; lower is better."""
    metrics = result.metrics
    if by_ratio:
        ratio = metrics["vs_baseline"]
        cost, low, high = (
            1 / ratio,
            1 / metrics.get("vs_baseline_high", ratio),
            1 / metrics.get("vs_baseline_low", ratio),
        )
    else:
        cost, low, high = metrics["time_ms"], metrics["time_low_ms"], metrics["time_high_ms"]
    return cost, min(low, cost * (1 - _DRIFT)), max(high, cost * (1 + _DRIFT))


def rank(group: Sequence[Result]) -> list[Place]:
    """Fastest first. A result shares the rank of a faster one whose interval overlaps its own.

    Ratios to a baseline decide where all have one, since those were measured side by side.
    """
    timed = [result for result in group if result.status == "ok"]
    by_ratio = all("vs_baseline" in result.metrics for result in timed)
    ties: list[list[Result]] = []
    for result in sorted(timed, key=lambda result: _cost(result, by_ratio)):
        if ties and _cost(result, by_ratio)[1] <= _cost(ties[-1][0], by_ratio)[2]:
            ties[-1].append(result)
        else:
            ties.append([result])
    places: list[Place] = []
    for tie in ties:
        places += [Place(result, len(places) + 1, len(tie) > 1) for result in tie]
    return places + [Place(result) for result in group if result.status != "ok"]


@dataclass(frozen=True)
class Best:
    winner: Result
    ties: list[Result]
    runner_up: Result | None

    def __str__(self) -> str:
        names = " = ".join(result.config_label for result in (self.winner, *self.ties[:3])) + " = ..." * (
            len(self.ties) > 3
        )
        return f"{title(self.winner)}: {'tie, ' * bool(self.ties)}{names}, {self.winner.metrics['time_ms']:.4g} ms"


def best_of(group: Sequence[Result]) -> Best | None:
    """A baseline of another operation, such as a copy, cannot win."""
    op = next((result.op for result in group if result.kernel != result.baseline), group[0].op)
    if not (places := [place for place in rank([result for result in group if result.op == op]) if place.rank]):
        return None
    first, *ties = (place.result for place in places if place.rank == 1)
    return Best(first, ties, next((place.result for place in places if place.rank != 1), None))


def best_of_each(results: Sequence[Result]) -> list[Best]:
    return [*filter(None, map(best_of, deciding_groups(results)))]
