"""What the commands print. Users' text is never read as markup."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table

from pipeline.report.cells import RATES, cells, digits, filled, remarks
from pipeline.results.folder import SweepFolder
from pipeline.results.ranking import (
    AGAINST_BASELINE,
    FINAL,
    SCREENING,
    against,
    conditions,
    deciding_groups,
    details,
    doubt,
    has_baseline_ratio,
    rank,
    shown_status,
    title,
)
from pipeline.results.ratios import over_shapes
from pipeline.results.record import Result

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
if not console.is_terminal:
    console.width = 1000  # a log has no edge to wrap at
_STYLES = dict.fromkeys(("ok", "same", "new"), "") | dict.fromkeys(("faster", "mended"), "green")
_STYLES |= {"skipped": "dim", "undecided": "yellow"}
_TEXT_HEADERS = ("#", "kernel", "parameters", "ran", "status")
_MOST_ROWS, _MOST_TABLES = 30, 60  # the report has the rest


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(text: str = "", style: str = "") -> None:
    console.print(_printable(text), style=style)


def warn(text: str) -> None:
    say(text, "yellow")


def print_table(headers: Sequence[str], text: Collection[str], rows: Sequence[Mapping[str, str]], by: str) -> None:
    """Columns of `text` stand to the left. The column `by` gives a row its colour."""
    table = Table(box=None, pad_edge=False)
    for header in (headers := filled(headers, rows)):
        wraps = header in ("parameters", "ran", "trial", "note")
        table.add_column(header, justify="left" if header in text else "right", overflow="fold", no_wrap=not wraps)
    for row in rows:
        table.add_row(*(_printable(row.get(header, "")) for header in headers), style=_STYLES.get(row[by], "red"))
    console.print(table, soft_wrap=False)


@contextmanager
def progress(total: int, done: int, folder: SweepFolder) -> Iterator[Callable[[Result], None]]:
    """A bar on a terminal, under the failures so far; a line for every trial in a log."""
    columns = (BarColumn(), MofNCompleteColumn(), "trials,", TimeRemainingColumn(), "left")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=600
    ) as bar:
        task = bar.add_task("", total=total, completed=done)

        def report(result: Result) -> None:
            nonlocal done, total
            done += 1
            if result.stage == SCREENING:  # it ends with its budget, which the count cannot foretell
                bar.columns = (*columns[:2], "configurations")
            total = max(total, done)
            bar.update(task, completed=done, total=total)  # a tuning's finals come on top
            if result.failed or not console.is_terminal:
                time_ms = f"{digits(result.metrics['time_ms'])} ms" if "time_ms" in result.metrics else ""
                said = ", ".join(filter(None, (shown_status(result), result.reason or time_ms, *result.flag_names)))
                line = f"[{done}/{total}] {result.label}: {said}"
                say(f"{line}\n    see {folder.trial(result.trial)}" if result.failed else line)

        yield report


def _print_group(group: Sequence[Result], others: Sequence[Result]) -> None:
    sample, places = group[-1], rank(group)[:_MOST_ROWS]  # not the baseline, which may be of another operation
    say(f"\n{title(sample)} ({conditions(sample, others)})", "bold")
    ratio = f"vs {against(sample)}"
    is_alone = sample.stage == FINAL and len(group) == 1  # and so its own front runner
    rows = [row | {ratio: "" if is_alone else row.get("ratio", "")} for row in map(cells, places)]
    headers = (*_TEXT_HEADERS, "time ms", "±", *RATES, "roofline", ratio, "joules", "error")
    print_table(headers, _TEXT_HEADERS, rows, "status")
    if sample.stage == FINAL and not is_alone:
        say("  The front runner is the finalist that led the screening, which is rough.", "dim")
    elif sample.baseline_params and sample.stage != FINAL:
        say(f"  Ratios are to {against(sample, in_full=True)}.", "dim")
    for result in (place.result for place in places):
        if said := list(filter(None, (result.reason, *remarks(result), *result.flags))):
            style = "red" if result.failed or doubt(result) else "yellow" if result.flags else "dim"
            say(f"  {result.config_label}: {'; '.join(said)}", style)
        if "profile" in result.notes:
            say(f"\n{result.notes['profile']}")
    if len(group) > len(places):
        say(f"  and {len(group) - len(places)} more", "dim")


def print_results(results: Sequence[Result]) -> None:
    """Prints a ranked table for each problem, and then each kernel's mean ratio over the shapes."""
    # A tuning's line for its winner has the ratio to the baseline, so that trial gets a table only if it went wrong.
    shown = [each for each in results if each.stage != AGAINST_BASELINE or not has_baseline_ratio(each)]
    groups, protocols = deciding_groups(shown), {(each.timing, each.stage, each.protocol): each for each in results}
    for group in groups[:_MOST_TABLES]:
        _print_group(group, list(protocols.values()))
    if len(groups) > _MOST_TABLES:
        say(f"\nand {len(groups) - _MOST_TABLES} more problems")
    for kernels in over_shapes(results):
        sample = kernels[0].worst
        say(
            f"\n{' '.join((sample.op, sample.dtype, *details(sample)))} ({conditions(sample, protocols.values())})",
            "bold",
        )
        say("\n".join(str(each) for each in kernels if each.has_many))
    if any(result.emulated for result in results):
        say("\nThese kernels were emulated on the CPU. Their times tell nothing of GPU speed.", "yellow")
