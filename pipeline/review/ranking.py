"""Which results may be compared, and in what order they finish."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.results.record import Result

# Times drift by about this much between trials, which the samples within one trial cannot show.
_DRIFT = 0.005


@dataclass(frozen=True)
class Place:
    result: Result
    rank: int | None = None
    tied: bool = False


def contests(results: Iterable[Result]) -> list[list[Result]]:
    """Groups the results that solved one problem under the same conditions."""
    groups: dict[object, list[Result]] = {}
    for result in results:
        hardware = result.environment.get("gpu"), result.emulated
        groups.setdefault((result.problem, result.cache, result.timing, result.baseline, hardware), []).append(result)
    return list(groups.values())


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


def rank(contest: Sequence[Result]) -> list[Place]:
    """Fastest first. A result shares the rank of a faster one whose interval overlaps its own.

    Ratios to a baseline decide where all have one, since those were measured side by side.
    """
    timed = [result for result in contest if result.status == "ok"]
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
    return places + [Place(result) for result in contest if result.status != "ok"]
