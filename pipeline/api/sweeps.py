"""`run`, `tune`, `verify` and `load_results`."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.keywords import as_call, sweep_config
from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.frame import as_frame
from pipeline.results.record import Result
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import run_sweep
from pipeline.sweep.supervisor import dismiss_resting_workers
from pipeline.sweep.verification import verify_sweep
from pipeline.tracking.background import BackgroundLogger
from pipeline.tracking.lookup import Lookup
from pipeline.tracking.store import Store
from pipeline.tuning.budget import parse_budget, tune_sweep


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


class _PythonListener(Listener):
    """Silent, but for warnings, and a progress bar in a notebook."""

    keeps_workers = True

    def __init__(self, command: str) -> None:
        self.command = command

    @contextmanager
    def progress(self, total: int, done: int, folder: SweepFolder) -> Iterator[Callable[[Result], None]]:
        ipython = sys.modules.get("IPython")
        if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
            yield lambda result: None
            return
        statuses = [True] * done  # whether each trial so far was no failure

        def bar() -> dict[str, str]:
            count, most = len(statuses), max(total, len(statuses))
            text = f"{count} of {most} trials" + ("" if all(statuses) else f", {statuses.count(False)} failed")
            return {"text/html": f'<progress value="{count}" max="{most}"></progress> {text}', "text/plain": text}

        shown = ipython.display.display(bar(), raw=True, display_id=True)

        def advance(result: Result) -> None:
            statuses.append(not result.failed)
            shown.update(bar(), raw=True)

        yield advance

    def ended(self, sweep: Sweep, troubles: Sequence[str]) -> None:
        for trouble in troubles:
            _warn(trouble)

    def tracked(self, sweep: Sweep, logger: BackgroundLogger, failure: str, uri: str | None) -> None:
        if failure:
            _warn(
                f"MLflow at {logger.store} is not up to date: {failure}. The `sync` command sends {sweep.folder.path}."
            )


@contextmanager
def _listening(function: str, keywords: Mapping[str, Any]) -> Iterator[Listener]:
    try:
        yield _PythonListener(as_call(function, keywords))
    except (KeyboardInterrupt, SystemExit):
        dismiss_resting_workers()
        raise


def run(**keywords: Any) -> pd.DataFrame:
    """Runs a sweep, and returns a row for each trial. `attrs["folder"]` is the sweep's folder.

    The keywords are the command line's keys. A list sweeps, and a dict holds dotted keys:
    `run(kernel="tiled_gemm", tile=[16, 32], tracking={"uri": "none"})`. A failed trial is a row, and bad usage raises
    `UsageError`.
    """
    with _listening("run", keywords) as listener:
        return as_frame(run_sweep(sweep_config(keywords), listener))


def tune(*, budget: str | float = "60s", trials: int | None = None, **keywords: Any) -> pd.DataFrame:
    """Searches the parameters that are left open for the best of each problem. Otherwise it is like `run`.

    `budget` is the time for all problems together, and `trials` the most configurations to try for each.
    `load_kernel` takes the result, and uses its winners.
    """
    with _listening("tune", {**keywords, "budget": budget, **({"trials": trials} if trials else {})}) as listener:
        return as_frame(tune_sweep(sweep_config(keywords), listener, parse_budget(str(budget)), trials).sweep)


def verify(**keywords: Any) -> None:
    """Validates a sweep's trials with no timing and no MLflow. Raises `AssertionError` if one fails, or none ran."""
    __tracebackhide__ = True  # pytest then points at the caller
    with _listening("verify", keywords) as listener:
        _, failure = verify_sweep(sweep_config(keywords), listener)
    if failure:
        raise AssertionError(failure)


def find_sweep(path: str | os.PathLike[str]) -> Sweep:
    folder = Path(path).expanduser()
    if path in ("latest", "previous") and not folder.exists():
        return Lookup(Store.at(None), _warn).sweep(str(path))
    return SweepFolder(folder.parent if folder.is_file() else folder).load()


def load_results(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A sweep's finished trials, with the columns of `results.csv`, even if the sweep was killed.

    `path` is its folder, `latest` or `previous`.
    """
    return as_frame(find_sweep(path))
