"""`compare`: what changed between two sweeps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pipeline.cli.sweep import Printer
from pipeline.cli.terminal import print_table, say
from pipeline.errors import UsageError
from pipeline.report.cells import digits
from pipeline.results.comparison import REGRESSIONS, VERDICTS, Change, compare_sweeps
from pipeline.results.folder import Sweep

_MOST_UNCHANGED = 100


class _ConfirmingPrinter(Printer):
    """Leaves out the duels' own tables, since the verdicts follow."""

    def ended(self, sweep: Sweep, troubles: Sequence[str]) -> None:
        for trouble in troubles:
            say(trouble, "red")
        say(f"Results: {sweep.folder.path}")


def parse_threshold(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 <= value < 1e6 or (0 < value < 1 and not text.endswith("%")):
        raise UsageError(f"threshold={text} is not a percentage. Write it like 2.5% or 0.5%.")
    return value / 100


def _row(change: Change) -> dict[str, str]:
    row = {"verdict": change.verdict, "trial": change.label, "note": change.remarks[:300]}
    for header, result in (("base ms", change.base), ("new ms", change.new)):
        row[header] = digits(result.metrics["time_ms"]) if result and result.status == "ok" else ""
    if change.ratio:
        middle, low, high = (f"{ratio - 1:+.1%}" for ratio in change.ratio)
        row |= {"time": middle, "interval": f"{low} to {high}"}
    return row


def _named(sweep: Sweep) -> str:
    if not sweep.not_run:
        return str(sweep.folder.path)
    return f"{sweep.folder.path} (incomplete: it lacks {len(sweep.not_run)} of {len(sweep.manifest.trials)} trials)"


def run_compare(base: Sweep, new: Sweep, threshold: float, force: bool, keys: dict[str, list[Any]] | None) -> int:
    """`keys` are for the confirming sweep, if there is to be one."""
    if not any(result.status == "ok" for result in base.results):
        raise UsageError(f"no trial passed in {_named(base)}, so it shows no regression. Choose another base.")
    changes = compare_sweeps(base, new, threshold, force)
    if keys is not None:
        from pipeline.sweep.confirmation import confirm  # all that runs trials is slow to import

        changes = confirm(base, new, changes, threshold, keys, _ConfirmingPrinter())
    counts = Counter(change.verdict for change in changes)
    shown = [
        change
        for change in changes
        if change.verdict != "same" or change.differences or counts["same"] <= _MOST_UNCHANGED
    ]
    shown.sort(key=lambda change: VERDICTS.index(change.verdict))
    say(f"\nBase: {_named(base)}\nNew:  {_named(new)}\n")
    headers = ("verdict", "trial", "base ms", "new ms", "time", "interval", "note")
    print_table(headers, ("verdict", "trial", "note"), list(map(_row, shown)), "verdict")
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    say(f"\n{tally} (threshold {threshold:.1%})")
    if keys is None and any(change.is_suspect for change in changes):
        say("--confirm times the suspects again, side by side.")
    return 3 if counts.keys() & REGRESSIONS else 0
