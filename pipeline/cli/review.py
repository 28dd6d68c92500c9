"""The commands that only read sweeps: `report`, `export` and `sync`."""

import os
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from pipeline import report
from pipeline.cli.terminal import say, warn
from pipeline.errors import UsageError
from pipeline.report import export
from pipeline.results.folder import OUTPUTS, Sweep, SweepFolder, sweeps_in
from pipeline.results.record import write_results
from pipeline.system.storage import write_text
from pipeline.tracking import tasks
from pipeline.tracking.backend import UnusableExperiment
from pipeline.tracking.helper import Helper, NoAnswer
from pipeline.tracking.lookup import is_download
from pipeline.tracking.store import Store


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Choose another place with --out.") from None
    say(f"Wrote {path}")


def _home(sweeps: Sequence[Sweep]) -> Path:
    """One sweep's files go into its folder, and otherwise into the current one."""
    is_own = len(sweeps) == 1 and sweeps[0].manifest.id and not is_download(sweeps[0])
    return sweeps[0].folder.path if is_own else Path()


def write_report(sweeps: Sequence[Sweep], form: str, out: Path | None) -> int:
    if form == "html":
        _write(out or _home(sweeps) / "report.html", report.as_html(sweeps))
    elif out:
        _write(out, report.as_markdown(sweeps))
    else:
        print(report.as_markdown(sweeps), end="")
    return 0


def write_winners(sweeps: Sequence[Sweep], out: Path | None) -> int:
    results = [result for sweep in sweeps for result in sweep.results]
    entries = export.winners(results)
    if not entries:
        raise UsageError("no trial passed, so there is no winner. See the reasons in results.csv.")
    stem = _home(sweeps) / "winners" if out is None else out / "winners" if out.is_dir() else out
    stem = stem.with_suffix("") if stem.suffix in (".h", ".json") else stem
    _write(Path(f"{stem}.json"), export.as_json(entries))
    _write(Path(f"{stem}.h"), export.as_header(entries))
    if any(result.emulated for result in results):
        say("Emulated winners tell nothing of GPU speed, and no GPU's name finds them.", "yellow")
    return 0


def _renew_summaries(sweep: Sweep) -> None:
    """A sweep that was killed has trials that are in neither its table nor its report."""
    page = sweep.folder.path / "report.html"
    written = page.stat().st_mtime if page.exists() else 0
    if any(result.finished > written for result in sweep.results):
        write_results(sweep.folder.path / "results.csv", sweep.results)
        write_text(page, report.as_html([sweep]))


def _send(helper: Helper, folder: SweepFolder, experiment: str | None) -> str:
    is_writable = os.access(folder.path, os.W_OK)
    with folder.claim() if is_writable else nullcontext():
        sweep = folder.load()
        links = [path for path in (*folder.path.iterdir(), *folder.inputs.glob("*")) if path.is_symlink()]
        for message in (*sweep.damage, *(f"{link} is a symbolic link, and is not sent." for link in links)):
            warn(message)
        if is_writable:
            _renew_summaries(sweep)
        helper.start(tasks.send, folder, experiment)
        return f"sent {helper.wait(warn)} of {len(sweep.results)} trials"


def _folders(paths: Sequence[Path]) -> tuple[list[SweepFolder], list[str]]:
    """The sweeps to send, and a message for each under outputs/ that cannot be read."""
    unread: list[str] = []
    folders = [SweepFolder(path.expanduser()) for path in paths]
    for folder in folders:
        folder.manifest()  # a wrong name is found before anything is sent
    return folders or [folder for folder, _ in sweeps_in(OUTPUTS, unread.append)], unread


def sync(paths: Sequence[Path], store: Store, experiment: str | None = None) -> int:
    """Sends these sweeps, or all under outputs/. `experiment` stands in for each sweep's own."""
    if store.is_off:
        raise UsageError("tracking.uri=none is no store. Name one, or leave the key out.")
    folders, unread = _folders(paths)
    for message in unread:
        say(message, "red")
    if not folders:
        raise UsageError("there is no sweep under outputs/. Name a sweep's folder.")
    sent_all = not unread
    with closing(Helper(store)) as helper:
        for folder in folders:
            try:
                say(f"{folder.path}: {_send(helper, folder, experiment)} to {store}")
            except (UsageError, OSError) as error:
                say(f"{folder.path}: MLflow at {store} is not up to date: {error}", "red")
                sent_all = False
                if isinstance(error, UnusableExperiment):
                    say(f"Send it to another with: {store.sync_command(folder, other_experiment=True)}", "red")
                if isinstance(error, NoAnswer):
                    break
    return int(not sent_all)
