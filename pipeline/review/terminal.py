"""What a sweep prints. Users' text is never read as markup."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table

from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result, pairs
from pipeline.review.ranking import Place, contests, rank

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
if not console.is_terminal:
    console.width = 1000  # a log has no edge to wrap at
_TEXT_HEADERS = ("#", "kernel", "parameters", "status")
_HEADERS = (*_TEXT_HEADERS, "time ms", "±", "TFLOP/s", "TOP/s", "GB/s", "roofline", "vs baseline", "joules", "error")
_STYLES = {"ok": "", "skipped": "dim"}


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(text: str = "", style: str = "") -> None:
    console.print(_printable(text), style=style)


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:#.4g}".rstrip(".")


@contextmanager
def progress(total: int, done: int, folder: SweepFolder) -> Iterator[Callable[[Result], None]]:
    """A bar on a terminal, under the failures so far; a line for every trial in a log."""
    columns = (BarColumn(), MofNCompleteColumn(), "trials,", TimeRemainingColumn(), "left")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=600
    ) as bar:
        task = bar.add_task("", total=total, completed=done)

        def report(result: Result) -> None:
            bar.advance(task)
            if result.failed or not console.is_terminal:
                detail = result.reason or f"{_digits(result.metrics['time_ms'])} ms"
                line = f"[{bar.tasks[0].completed:.0f}/{total}] {result.label}: {result.status}, {detail}"
                say(f"{line}\n    see {folder.trial(result.trial)}" if result.failed else line)

        yield report


def _cells(place: Place) -> dict[str, str]:
    result, metrics = place.result, place.result.metrics
    cells = {"#": "", "kernel": result.kernel, "parameters": pairs(result.params), "status": result.status}
    if place.rank is None:
        return cells
    cells["#"] = f"{place.rank}{'=' if place.tied else ''}"
    cells["time ms"] = _digits(metrics["time_ms"])
    if metrics["samples"] >= 6:  # fewer give no 95% interval
        cells["±"] = f"{(metrics['time_high_ms'] - metrics['time_low_ms']) / 2 / metrics['time_ms']:.1%}"
    if result.rate == "tflops" and "tflops" in metrics:
        cells["TOP/s" if "int" in result.dtype else "TFLOP/s"] = _digits(metrics["tflops"])
    else:
        cells["GB/s"] = _digits(metrics["gbps"])
    if "roofline" in metrics:
        cells["roofline"] = f"{metrics['roofline']:.0%} {result.bound}"
    if "vs_baseline" in metrics:
        cells["vs baseline"] = f"{metrics['vs_baseline']:.3f}x"
    if "energy_j" in metrics:
        cells["joules"] = _digits(metrics["energy_j"])
    cells["error"] = f"{metrics['error']:.1e}" if metrics["error"] else "0"
    return cells


def _remarks(result: Result) -> list[str]:
    remarks = [result.reason] if result.reason else []
    remarks += [f"ran on {result.device}"] if result.device.endswith("(host)") else []
    return remarks + [f"{name} = {value}" for name, value in result.figures.items()] + result.flags


def print_contest(contest: Sequence[Result]) -> None:
    sample, places = contest[-1], rank(contest)  # not the baseline, which may be of another operation
    data = "" if set(re.findall(r"=(\S+)", sample.inputs)) <= {"uniform"} else sample.inputs
    title = filter(None, (sample.op, sample.dtype, sample.size, pairs(sample.options), data))
    conditions = "emulated on the CPU" if sample.emulated else f"{sample.cache} cache"
    say(f"\n{' '.join(title)} ({conditions}, {sample.timing} timing)", "bold")
    rows = [_cells(place) for place in places]
    headers = [header for header in _HEADERS if any(row.get(header) for row in rows)]
    table = Table(box=None, pad_edge=False)
    for header in headers:
        is_text = header in _TEXT_HEADERS
        table.add_column(
            header, justify="left" if is_text else "right", overflow="fold", no_wrap=header != "parameters"
        )
    for place, row in zip(places, rows, strict=True):
        style = _STYLES.get(place.result.status, "red")
        table.add_row(*(_printable(row.get(header, "")) for header in headers), style=style)
    console.print(table, soft_wrap=False)
    for place in places:
        if remarks := _remarks(place.result):
            say(f"  {place.result.kernel} {pairs(place.result.params)}".rstrip() + f": {'; '.join(remarks)}", "dim")


def print_results(results: Sequence[Result], planned: int) -> None:
    for contest in contests(results):
        print_contest(contest)
    counts: Counter[str] = Counter(result.status for result in results)
    counts["not run"] = planned - len(results)
    say("\n" + ", ".join(f"{count} {status}" for status, count in counts.most_common() if count))
    if any(result.emulated for result in results):
        say("These kernels were emulated on the CPU. Their times tell nothing of GPU speed.", "yellow")
