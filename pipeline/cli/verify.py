"""`verify`: validate a sweep's trials, and time none."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from pipeline.cli.sweep import Printer
from pipeline.cli.terminal import say
from pipeline.planning.composition import SweepConfig
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.sweep.verification import verify_sweep


class _VerdictPrinter(Printer):
    def progress(self, total: int, done: int, folder: SweepFolder) -> AbstractContextManager[Callable[[Result], None]]:
        def show(result: Result) -> None:
            if not result.failed:  # the failures come last, where they are seen
                say(f"{result.label}: {', '.join(filter(None, [result.status, result.reason, *result.flags]))}")

        return nullcontext(show)


def verify(config: SweepConfig) -> int:
    results, failure = verify_sweep(config, _VerdictPrinter())
    passed = sum(result.status == "ok" for result in results)
    say(f"\n{failure or f'{passed} passed'}", "red" if failure else "")
    return int(bool(failure))
