"""Judges each change between two sweeps. docs/compare.md explains the intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from pipeline.errors import UsageError
from pipeline.results.folder import Sweep
from pipeline.results.matching import Side, match, what_changed
from pipeline.results.ranking import PLACEMENT_MS, can_win, doubt, shown_status
from pipeline.results.record import Result, pairs

VERDICTS = ("slower", "broken", "missing", "undecided", "faster", "same", "mended", "new")
REGRESSIONS = VERDICTS[:3]

# One standard deviation of what a trial's own samples cannot show, as a share of its time.
_BETWEEN_PROCESSES = 0.003
_BETWEEN_CARDS = 0.005
_ON_A_CPU = 0.08
# A time is the difference of two medians, and each is off by up to half a tick of the device's clock.
_TICKS = 1 / math.sqrt(6)


@dataclass(frozen=True)
class Change:
    base: Result | None
    new: Result | None
    verdict: str
    ratio: tuple[float, float, float] | None = None  # of the new time to the old, with its interval
    note: str = ""
    differences: tuple[str, ...] = ()  # in parameters, options and inputs
    threshold: float = 0

    @property
    def label(self) -> str:
        result = self.new or self.base
        assert result
        return result.label

    @property
    def remarks(self) -> str:
        return "; ".join(filter(None, (*self.differences, self.note)))

    @property
    def is_suspect(self) -> bool:
        """Whether it may be slower by more than the threshold."""
        return self.ratio is not None and self.ratio[2] > 1 + self.threshold


def _protocol_differences(base: Result, new: Result) -> tuple[str, str]:
    """What differs in how two trials were timed. A limit that only one release records is no difference."""
    names = [f"cache={result.cache} timing={result.timing}" for result in (base, new)]
    if names[0] != names[1] or not (base.protocol and new.protocol):  # format 1 has only the protocol's name
        return names[0], names[1]
    before, after = (dict(word.split("=", 1) for word in result.protocol.split()) for result in (base, new))
    keys = [key for key in before | after if key in ("warmup", "iterations") or (key in before and key in after)]
    changed = [key for key in keys if before.get(key) != after.get(key)]
    first, second = (pairs({key: side[key] for key in changed if key in side}) for side in (before, after))
    return first or "the default", second or "the default"


def _require_alike(base: Result, new: Result) -> None:
    differences = {"device": (base.device, new.device), "protocol": _protocol_differences(base, new)}
    for what, (before, after) in differences.items():
        if before != after:
            raise UsageError(
                f"{new.label} was timed with another {what}: {before}, then {after}. --force compares anyway."
            )


def _sampling_error(low: float, high: float, samples: float) -> float:
    """One standard deviation, of the logarithm. Under six samples give no interval, and one gives nothing at all."""
    return math.log(high / low) / (2 * 1.96) if samples >= 6 else math.hypot(math.log(high / low) / 2, 0.02 / samples)


def _deviation(result: Result, tick_ms: float) -> float:
    time, low, high, samples = (result.metrics[name] for name in ("time_ms", "time_low_ms", "time_high_ms", "samples"))
    between = _ON_A_CPU if result.device.endswith(("(emulated)", "(host)")) else _BETWEEN_PROCESSES
    # Samples that scatter widely, as under a power cap, have a median that wanders from one process to the next.
    wander = result.metrics["spread"] / 8
    fixed_ms = math.hypot(PLACEMENT_MS, _TICKS * tick_ms)
    return math.hypot(_sampling_error(low, high, samples), between, wander, fixed_ms / time)


def judge(change: Change, ratio: float, deviation: float, comparisons: int, threshold: float) -> Change:
    """Gives a change its interval and verdict. The more comparisons there are, the wider each interval (Bonferroni)."""
    reach = math.exp(NormalDist().inv_cdf(1 - 0.025 / comparisons) * deviation)
    low, high, limit = ratio / reach, ratio * reach, 1 + threshold
    holds = {"slower": low > limit, "faster": high < 1 / limit, "same": 1 / limit <= low and high <= limit}
    return replace(
        change, verdict=next(filter(holds.get, holds), "undecided"), ratio=(ratio, low, high), threshold=threshold
    )


def _timed_change(before: Result, after: Result, notes: list[str], comparisons: int, threshold: float) -> Change:
    # An older result does not record the tick, which is the same on the same model of card.
    tick_ms = max(result.metrics.get("tick_ms", 0) for result in (before, after))
    cards = _BETWEEN_CARDS * math.sqrt(2) if before.gpu_uuid != after.gpu_uuid else 0
    deviation = math.hypot(_deviation(before, tick_ms), _deviation(after, tick_ms), cards)
    flags = ", ".join(dict.fromkeys(before.flag_names + after.flag_names))
    change = Change(before, after, "", note=flags, differences=tuple(notes))
    return judge(change, after.metrics["time_ms"] / before.metrics["time_ms"], deviation, comparisons, threshold)


def _stem(trial: str) -> str:
    """A trial's kernel, dtype and size: its name without the hash, which changes with the code."""
    return trial.rpartition("-")[0]


def _changes(
    base: Sequence[Side], new: Sequence[Side], threshold: float, force: bool, unfinished: Sequence[str] = ()
) -> list[Change]:
    matched = match(base, new)
    timed = sum(all(side and side.result.status == "ok" for side in pair) for pair in matched)
    if base and new and not force and not any(map(all, matched)):
        _require_alike(base[0].result, new[0].result)  # another card may be why nothing matches
    lacking, changes = set(map(_stem, unfinished)), []
    for old_side, new_side in matched:
        before, after = (side.result if side else None for side in (old_side, new_side))
        notes = what_changed(old_side, new_side) if old_side and new_side else []
        if before and after and not force:
            _require_alike(before, after)
        if before and after and before.status == after.status == "ok" and (doubt(before) or not doubt(after)):
            changes.append(_timed_change(before, after, notes, timed, threshold))
        elif change := _untimed_change(before, after, lacking):
            changes.append(replace(change, differences=tuple(notes)))
    return changes


def _untimed_change(before: Result | None, after: Result | None, lacking: set[str]) -> Change | None:
    """What became of a trial that has no true time on one side. None if it has none on either."""
    if after is None:
        return Change(before, None, "missing") if before and before.status == "ok" else None
    fails = after.failed or bool(doubt(after))
    why = "" if can_win(after) else f"{shown_status(after)}: {doubt(after) or after.reason}"
    if before is None:
        if fails and _stem(after.trial) in lacking:
            return Change(None, after, "broken", note=f"the base is incomplete and lacks it; {why}")
        return Change(None, after, "new", note=why)
    if before.status != "ok":
        return Change(before, after, "mended") if can_win(after) else None
    return Change(before, after, "broken" if fails else "missing", note=why)


def compare(base: Sequence[Result], new: Sequence[Result], threshold: float, force: bool = False) -> list[Change]:
    """Compares results alone. Without their folders, a changed default or a moved input file does not match."""
    return _changes(list(map(Side, base)), list(map(Side, new)), threshold, force)


def compare_sweeps(base: Sweep, new: Sweep, threshold: float, force: bool = False) -> list[Change]:
    before, after = ([Side(each, sweep.folder.trial(each.trial)) for each in sweep.results] for sweep in (base, new))
    return _changes(before, after, threshold, force, base.not_run)
