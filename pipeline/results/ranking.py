"""Which results may be compared, in what order they finish, and which of them wins."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pipeline.results.folder import Sweep
from pipeline.results.record import Result, config_label, pairs

# The stages of a tuning, as the column `stage` names them.
SCREENING, FINAL, AGAINST_BASELINE = "screening", "final", "against the baseline"
# Times drift by about this much between trials, which the samples within one trial cannot show.
_DRIFT = 0.005
# One standard deviation of what the addresses of its code and arrays add to a kernel's time. They stay the same for a
# whole trial, so its samples cannot show this either.
PLACEMENT_MS = 1.5e-4
# The energy counter and integrated power differ by up to this much, and a trial has no interval for its joules.
_ENERGY_ERROR = 0.01
_MOST_TIES = 3  # that are named beside a winner


def doubt(result: Result) -> str:
    """The flag that keeps a result from winning although it passed, or an empty string."""
    return next((flag for flag in result.flags if flag.partition(":")[0] == "above the limit"), "")


def can_win(result: Result) -> bool:
    return result.status == "ok" and "time_ms" in result.metrics and not doubt(result)


def shown_status(result: Result) -> str:
    """The status for people to read. The stored one stays `ok` for a doubted result."""
    return "doubted" if result.status == "ok" and doubt(result) else result.status


def status_counts(sweep: Sweep) -> str:
    counts = Counter(map(shown_status, sweep.results))
    counts["not run"] = len(sweep.not_run)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common() if count) or "no trials"


def against(result: Result, in_full: bool = False) -> str:
    """What the result's `vs_baseline` is a ratio to. Only in a plain sweep is that always the user's baseline."""
    baseline = config_label(result.baseline, result.baseline_params) if in_full else result.baseline
    return {FINAL: "front runner", "against the base": "old version"}.get(result.stage, baseline)


def is_baseline(result: Result) -> bool:
    """Whether this is the baseline's own trial, whose ratio of 1 was not measured and has no interval."""
    is_unmeasured = result.metrics.get("vs_baseline", 1) == 1 and "vs_baseline_low" not in result.metrics
    return result.kernel == result.baseline and is_unmeasured


def has_baseline_ratio(result: Result) -> bool:
    """Whether the result was timed side by side with the user's baseline, and can be trusted."""
    return can_win(result) and "vs_baseline" in result.metrics and result.stage != FINAL and not is_baseline(result)


def sweep_name(sweep: Sweep) -> str:
    """A sweep is named after its folder. A trial that stands for a sweep of one keeps its own name."""
    return sweep.folder.path.resolve().name if sweep.manifest.id else sweep.manifest.trials[0]


def shape_label(result: Result) -> str:
    """The shape's name, if a table of shapes gave it one, and its size."""
    return f"{result.shape_name} {result.size}".strip()


def details(result: Result) -> list[str]:
    """The problem's options, and its data where that is not the default."""
    found = [pairs({name: value}) for name, value in result.options.items()]
    if set(re.findall(r"=(\S+)", result.inputs)) - {"uniform"}:
        found.append(result.inputs)
    if result.seed:
        found.append(f"seed={result.seed}")
    return found


def title(result: Result) -> str:
    """The problem in words."""
    return " ".join((result.op, result.dtype, shape_label(result), *details(result)))


def conditions(result: Result, others: Iterable[Result] = ()) -> str:
    """How a result was timed, with the parts of its protocol that tell it from `others` of the same name."""
    words = result.protocol.split()
    alike = {other.protocol for other in others if (other.timing, other.stage) == (result.timing, result.stage)}
    differing = [word for word in words if any(word not in protocol.split() for protocol in alike if protocol)]
    cache = "emulated on the CPU" if result.emulated else f"{result.cache} cache"
    timing = "" if result.stage == SCREENING else f"{result.timing} timing"
    objective = "ranked by joules" if result.objective == "energy" else ""
    return ", ".join(filter(None, (cache, timing, " ".join(differing), result.stage, objective)))


def tuning_key(result: Result) -> tuple[object, ...]:
    """What the stages of one problem's tuning have in common."""
    return result.problem, result.environment.get("gpu"), result.emulated, result.cache, result.timing, result.objective


def groups(results: Iterable[Result]) -> list[list[Result]]:
    """Groups the results that solved one problem under the same conditions."""
    found: dict[object, list[Result]] = {}
    for result in results:
        baseline = config_label(result.baseline, result.baseline_params)
        found.setdefault((tuning_key(result), result.protocol, baseline, result.stage), []).append(result)
    return list(found.values())


def deciding(results: Sequence[Result]) -> list[Result]:
    """The results, without a screening that led to a final. A final that nobody could win still overrules it."""
    decided = {tuning_key(result) for result in results if result.stage == FINAL}
    return [result for result in results if result.stage != SCREENING or tuning_key(result) not in decided]


def deciding_groups(results: Sequence[Result]) -> list[list[Result]]:
    return groups(deciding(results))


@dataclass(frozen=True)
class Cost:
    """What a result is ranked by, with its interval. Lower is better."""

    value: float
    low: float
    high: float


def _cost(result: Result, metric: str) -> Cost:
    metrics = result.metrics
    if metric == "energy_j":
        return Cost(metrics[metric], metrics[metric] * (1 - _ENERGY_ERROR), metrics[metric] * (1 + _ENERGY_ERROR))
    if metric == "vs_baseline":
        value, low, high = (1 / metrics.get(metric + end, metrics[metric]) for end in ("", "_high", "_low"))
    else:
        value, low, high = metrics["time_ms"], metrics["time_low_ms"], metrics["time_high_ms"]
    drift = max(_DRIFT, PLACEMENT_MS / metrics["time_ms"])
    return Cost(value, min(low, value * (1 - drift)), max(high, value * (1 + drift)))


@dataclass(frozen=True)
class Place:
    result: Result
    rank: int | None = None
    tied: bool = False
    behind: float = 0  # the share by which its cost exceeds the first's


def rank(group: Sequence[Result]) -> list[Place]:
    """Orders a group, best first. Doubted results and then failed ones come last, with no rank.

    A result shares the rank of a better one whose interval overlaps its own. Joules decide in a tuning for energy.
    Otherwise ratios to a baseline decide where all have one, since those were measured side by side.
    """
    ranked = list(filter(can_win, group))
    if any(result.objective == "energy" for result in ranked):
        metric, ranked = "energy_j", [result for result in ranked if "energy_j" in result.metrics]
    else:
        metric = "vs_baseline" if all("vs_baseline" in result.metrics for result in ranked) else "time_ms"
    ties: list[list[tuple[Cost, Result]]] = []
    for cost, result in sorted(((_cost(each, metric), each) for each in ranked), key=lambda pair: pair[0].value):
        if not ties or cost.low > ties[-1][0][0].high:
            ties.append([])
        ties[-1].append((cost, result))
    places: list[Place] = []
    for tie in ties:
        best = ties[0][0][0].value
        places += [Place(result, len(places) + 1, len(tie) > 1, cost.value / best - 1) for cost, result in tie]
    placed = set(map(id, ranked))
    rest = sorted((result for result in group if id(result) not in placed), key=lambda result: result.status != "ok")
    return places + list(map(Place, rest))


@dataclass(frozen=True)
class Best:
    """The winner of a group."""

    winner: Result
    ties: list[Result]
    runner_up: Place | None
    beside_baseline: Result | None = None  # the trial that timed the winner side by side with the user's baseline

    @property
    def flags(self) -> list[str]:
        """The winner's flags, and those that only its trial beside the baseline raised."""
        later = self.beside_baseline.flags if self.beside_baseline else []
        return self.winner.flags + [flag for flag in later if flag.partition(":")[0] not in self.winner.flag_names]

    def __str__(self) -> str:
        winner, metrics = self.winner, self.winner.metrics
        parts = [winner.config_label, f"{metrics['time_ms']:.4g} ms"]
        if winner.ran not in ("", winner.kernel):
            parts.append(f"ran {config_label(winner.ran, winner.ran_params)}")
        if winner.objective == "energy":
            parts.append(f"{metrics['energy_j']:.4g} J")
        if self.beside_baseline:
            parts.append(
                f"{self.beside_baseline.metrics['vs_baseline']:.3f}x the speed of {against(self.beside_baseline)}"
            )
        parts += [flag.partition(":")[0] for flag in self.flags]
        others = [_difference(result, winner) for result in self.ties[:_MOST_TIES]]
        more = [f"{len(self.ties) - _MOST_TIES} more"] if self.ties[_MOST_TIES:] else []
        ties = f". It ties with {'; '.join(others + more)}" if others else ""
        return f"{title(winner)}: {', '.join(parts)}{ties}"


def _difference(result: Result, other: Result) -> str:
    """Names a result by what sets it apart from another."""
    own = {name: value for name, value in result.params.items() if value != other.params.get(name)}
    return pairs(own) if own and result.kernel == other.kernel else result.config_label


def best_of(group: Sequence[Result]) -> Best | None:
    """Finds a group's winner. A baseline of another operation, such as a copy, cannot be it."""
    op = next((result.op for result in group if result.kernel != result.baseline), group[0].op)
    places = [place for place in rank([result for result in group if result.op == op]) if place.rank]
    if not places:
        return None
    winner, *ties = (place.result for place in places if place.rank == 1)
    runner_up = next((place for place in places if place.rank != 1), None)
    return Best(winner, ties, runner_up, winner if has_baseline_ratio(winner) else None)


def best_of_each(results: Sequence[Result]) -> list[Best]:
    """Finds every problem's winner, once: a tuning's is its final's, with the ratio that was measured afterwards."""
    measured = (each for each in results if each.stage == AGAINST_BASELINE and has_baseline_ratio(each))
    later = {(tuning_key(each), each.config_label): each for each in measured}
    found = []
    for group in deciding_groups([result for result in results if result.stage != AGAINST_BASELINE]):
        if best := best_of(group):
            if best.winner.stage == FINAL:
                best = replace(best, beside_baseline=later.get((tuning_key(best.winner), best.winner.config_label)))
            found.append(best)
    return found
