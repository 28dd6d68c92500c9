"""Matches the trials of two sweeps, and judges each change in time. docs/review.md explains the intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from pipeline.errors import UsageError
from pipeline.results.record import Result, pairs

VERDICTS = ("slower", "broken", "missing", "undecided", "faster", "same", "mended", "new")
REGRESSIONS = VERDICTS[:3]
Pair = tuple[Result | None, Result | None]

# One standard deviation of what a trial's own samples cannot show, as a share of its time.
_BETWEEN_PROCESSES = 0.003
_BETWEEN_PROCESSES_MS = 5e-5
_BETWEEN_CARDS = 0.005
_ON_A_CPU = 0.08


@dataclass(frozen=True)
class Change:
    base: Result | None
    new: Result | None
    verdict: str
    ratio: tuple[float, float, float] | None = None  # of the new time to the old, with its interval
    note: str = ""

    @property
    def label(self) -> str:
        result = self.new or self.base
        assert result
        return result.label

    @property
    def is_suspect(self) -> bool:
        return self.verdict in ("slower", "undecided") and self.ratio is not None and self.ratio[0] > 1


def trial_key(result: Result) -> tuple[str, ...]:
    """The problem and the parameters, which outlast a change to the source."""
    choices = (pairs(dict(sorted(values.items()))) for values in (result.options, result.params))
    return result.kernel, result.op, result.dtype, result.size, *choices, result.inputs, result.stage


def _match(base: Sequence[Result], new: Sequence[Result]) -> list[Pair]:
    """Where a sweep has a trial under several conditions, those with the most in common pair first."""
    levels: list[Callable[[Result], object]] = [
        lambda result: (result.cache, result.timing, result.protocol, result.baseline, result.seed),
        lambda result: (result.cache, result.timing, result.protocol),
        lambda result: (result.cache, result.timing),
    ]
    if not {(result.cache, result.timing) for result in base} & {(result.cache, result.timing) for result in new}:
        levels.append(lambda result: None)
    left, partners = dict(enumerate(base)), dict[int, Result]()
    for level in levels:
        free = defaultdict(list)
        for index, result in left.items():
            free[trial_key(result), level(result)].append(index)
        for index, result in enumerate(new):
            if index not in partners and (indices := free[trial_key(result), level(result)]):
                partners[index] = left.pop(indices.pop(0))
    matched: list[Pair] = [(partners.get(index), result) for index, result in enumerate(new)]
    return matched + [(result, None) for result in left.values()]


def _require_alike(base: Result, new: Result) -> None:
    protocols = [f"cache={result.cache} timing={result.timing}" for result in (base, new)]
    if protocols[0] == protocols[1] and base.protocol and new.protocol:  # format 1 has only the protocol's name
        changed = set(base.protocol.split()) ^ set(new.protocol.split())
        protocols = [
            " ".join(word for word in result.protocol.split() if word in changed) or "the default"
            for result in (base, new)
        ]
    for what, (before, after) in {"device": (base.device, new.device), "protocol": protocols}.items():
        if before != after:
            raise UsageError(
                f"{new.label} was timed with another {what}: {before}, then {after}. --force compares anyway."
            )


def _sampling_error(low: float, high: float, samples: float) -> float:
    """One standard deviation, of the logarithm. Under six samples give no interval, and one gives nothing at all."""
    return math.log(high / low) / (2 * 1.96) if samples >= 6 else math.hypot(math.log(high / low) / 2, 0.02 / samples)


def _deviation(result: Result) -> float:
    time, low, high, samples = (result.metrics[name] for name in ("time_ms", "time_low_ms", "time_high_ms", "samples"))
    between = _ON_A_CPU if result.device.endswith(("(emulated)", "(host)")) else _BETWEEN_PROCESSES
    # Samples that scatter widely, as under a power cap, have a median that wanders from one process to the next.
    return math.hypot(
        _sampling_error(low, high, samples), between, _BETWEEN_PROCESSES_MS / time, result.metrics["spread"] / 8
    )


def _judge(change: Change, ratio: float, deviation: float, comparisons: int, threshold: float) -> Change:
    """The more comparisons there are, the wider each interval (Bonferroni)."""
    reach = math.exp(NormalDist().inv_cdf(1 - 0.025 / comparisons) * deviation)
    low, high, limit = ratio / reach, ratio * reach, 1 + threshold
    holds = {"slower": low > limit, "faster": high < 1 / limit, "same": 1 / limit <= low and high <= limit}
    return replace(change, verdict=next(filter(holds.get, holds), "undecided"), ratio=(ratio, low, high))


def compare(base: Sequence[Result], new: Sequence[Result], threshold: float, force: bool = False) -> list[Change]:
    matched = _match(base, new)
    timed = sum(all(result and result.status == "ok" for result in pair) for pair in matched)
    if base and new and not force and not any(map(all, matched)):
        _require_alike(base[0], new[0])  # another card may be why nothing matches
    changes = []
    for before, after in matched:
        if before and after and not force:
            _require_alike(before, after)
        if not before or before.status != "ok":
            if after and (after.status == "ok" or not before):
                changes.append(Change(before, after, "mended" if before else "new", note=after.reason))
        elif not after or after.status != "ok":
            verdict = "broken" if after and after.failed else "missing"
            changes.append(Change(before, after, verdict, note=f"{after.status}: {after.reason}" if after else ""))
        else:
            cards = _BETWEEN_CARDS * math.sqrt(2) * (before.gpu_uuid != after.gpu_uuid)
            deviation = math.hypot(_deviation(before), _deviation(after), cards)
            change = Change(before, after, "", note=", ".join(dict.fromkeys(before.flag_names + after.flag_names)))
            ratio = after.metrics["time_ms"] / before.metrics["time_ms"]
            changes.append(_judge(change, ratio, deviation, timed, threshold))
    return changes


def confirmed(change: Change, duel: Result, comparisons: int, threshold: float) -> Change:
    """`duel` is the new trial with the old one as its baseline."""
    if "vs_baseline" not in duel.metrics:
        return replace(change, note=f"not confirmed: {duel.reason or '; '.join(duel.flags)}")
    if "vs_baseline_low" not in duel.metrics:
        return replace(change, verdict="same", ratio=(1, 1, 1), note="both sides are the same code")
    speed, low, high = (duel.metrics[f"vs_baseline{end}"] for end in ("", "_low", "_high"))
    between = _ON_A_CPU / 4 if duel.emulated else _BETWEEN_PROCESSES  # the two still have different addresses
    deviation = math.hypot(_sampling_error(low, high, duel.metrics["samples"]), between)
    return _judge(replace(change, note="timed side by side"), 1 / speed, deviation, comparisons, threshold)
