"""`compare`: what changed between two sweeps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pipeline.cli.catalogue import Catalogue
from pipeline.cli.composition import Request
from pipeline.cli.session import Options, Session
from pipeline.cli.sweep import plan
from pipeline.results.folder import Sweep
from pipeline.results.record import Result
from pipeline.review.cells import digits
from pipeline.review.comparison import REGRESSIONS, VERDICTS, Change, compare, confirmed
from pipeline.review.terminal import print_table, say
from pipeline.spec.errors import UsageError
from pipeline.sweep.archive import restore
from pipeline.sweep.jobs import as_jobs
from pipeline.sweep.problems import Problems

_STYLES = dict.fromkeys(REGRESSIONS, "red") | {"undecided": "yellow", "faster": "green"}
_MOST_UNCHANGED = 100


def parse_threshold(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 <= value < 1e6 or (0 < value < 1 and not text.endswith("%")):
        raise UsageError(f"threshold={text} is not a percentage. Write it like 2.5% or 0.5%.")
    return value / 100


def _row(change: Change) -> dict[str, str]:
    row = {"verdict": change.verdict, "trial": change.label, "note": change.note[:200]}
    for header, result in (("base ms", change.base), ("new ms", change.new)):
        row[header] = digits(result.metrics["time_ms"]) if result and result.status == "ok" else ""
    if change.ratio:
        middle, low, high = (f"{ratio - 1:+.1%}" for ratio in change.ratio)
        row |= {"time": middle, "interval": f"{low} to {high}"}
    return row


def _confirm(
    base: Sweep, new: Sweep, changes: Sequence[Change], threshold: float, overrides: Sequence[str]
) -> list[Change]:
    """Rebuilds both sides of each suspect, and runs the new one with the old one as its baseline."""
    catalogue = Catalogue()

    def request(sweep: Sweep, result: Result | None) -> Request:
        assert result
        words = ["baseline=null", "figures=null", "energy=false", "~sanitize", "warmup=null", "iterations=null"]
        stored = restore(sweep.folder.trial(result.trial))
        return Request(
            [word for word in words if word != "~sanitize" or "sanitize" not in result.params] + [*overrides],
            False,
            catalogue,
            stored,
        )

    suspects = {
        index: (request(base, change.base), request(new, change.new))
        for index, change in enumerate(changes)
        if change.is_suspect
    }
    if not suspects:
        return list(changes)
    with Session.open("confirm", Options.of(next(iter(suspects.values()))[1].points())) as session:
        duels, problems = [], Problems(session.site.target.is_gpu, [])
        for sides in suspects.values():
            ((before,), old), ((after,), own) = (plan(side, side.points(), session.site.target) for side in sides)
            duels.append(replace(after, baseline=before.plan, stage="against the base"))
            problems.stored |= old.stored | own.stored
        names = [job.name for job in as_jobs(duels, session.site)]
        results = {
            result.trial: result
            for result in session.run([*dict(zip(names, duels, strict=True)).values()], problems).results
        }
    say()
    outcomes = {index: results[name] for index, name in zip(suspects, names, strict=True) if name in results}
    return [
        confirmed(change, outcomes[index], len(suspects), threshold) if index in outcomes else change
        for index, change in enumerate(changes)
    ]


def run_compare(base: Sweep, new: Sweep, threshold: float, force: bool, confirm: Sequence[str] | None) -> int:
    """`confirm` holds the keys for the confirming sweep, if there is to be one."""
    if not any(result.status == "ok" for result in base.results):
        raise UsageError(f"no trial passed in {base.folder.path}, so it shows no regression. Choose another base.")
    changes = compare(base.results, new.results, threshold, force)
    if confirm is not None:
        changes = _confirm(base, new, changes, threshold, confirm)
    counts = Counter(change.verdict for change in changes)
    shown = [change for change in changes if change.verdict != "same" or counts["same"] <= _MOST_UNCHANGED]
    shown.sort(key=lambda change: VERDICTS.index(change.verdict))
    say(f"Base: {base.folder.path}\nNew:  {new.folder.path}\n")
    headers = ("verdict", "trial", "base ms", "new ms", "time", "interval", "note")
    print_table(
        headers, ("verdict", "trial", "note"), [(_row(change), _STYLES.get(change.verdict, "")) for change in shown]
    )
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    say(f"\n{tally} (threshold {threshold:.1%})")
    if confirm is None and any(change.is_suspect for change in changes):
        say("--confirm times the suspects again, side by side.")
    return 3 if counts.keys() & REGRESSIONS else 0
