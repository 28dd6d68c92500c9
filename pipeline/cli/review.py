"""The commands that only read sweeps: `report`, `export` and `sync`."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from pipeline import report
from pipeline.cli.terminal import say
from pipeline.errors import UsageError
from pipeline.report import export
from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.record import write_results
from pipeline.system.storage import write_text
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
    if not (entries := export.winners(results)):
        raise UsageError("no trial passed, so there is no winner. See the reasons in results.csv.")
    stem = _home(sweeps) / "winners" if out is None else out / "winners" if out.is_dir() else out
    stem = stem.with_suffix("") if stem.suffix in (".h", ".json") else stem
    _write(Path(f"{stem}.json"), export.as_json(entries))
    _write(Path(f"{stem}.h"), export.as_header(entries))
    if any(result.emulated for result in results):
        say("Emulated winners tell nothing of GPU speed, and no GPU's name finds them.", "yellow")
    return 0


def _send(folder: SweepFolder, store: Store) -> str:

    from pipeline.tracking.logger import SweepLogger  # MLflow is slow to import

    sweep, page = folder.load(), folder.path / "report.html"
    written = page.stat().st_mtime if page.exists() else 0
    if os.access(folder.path, os.W_OK) and any(result.finished > written for result in sweep.results):  # it was killed
        write_results(folder.path / "results.csv", sweep.results)
        write_text(page, report.as_html([sweep]))
    copy = SweepLogger(store, SweepFolder(folder.path.resolve()))
    sent = sum(map(copy.add, sweep.manifest.trials))
    copy.finish()
    return f"sent {sent} of {len(sweep.results)} trials"


def sync(folders: Sequence[SweepFolder], store: Store) -> int:
    if store.is_off:
        raise UsageError("tracking.uri=none is no store. Name one, or leave the key out.")
    if not folders:
        raise UsageError("there is no sweep under outputs/. Name a sweep's folder.")
    for folder in folders:
        folder.manifest()  # a wrong name is found before anything is sent
    sent_all = True
    for folder in folders:
        try:
            with folder.claim() if os.access(folder.path, os.W_OK) else nullcontext():
                say(f"{folder.path}: {_send(folder, store)} to {store}")
        except Exception as error:
            say(f"{folder.path}: MLflow at {store} is not up to date: {store.describe(error)}", "red")
            sent_all = False
    return int(not sent_all)
