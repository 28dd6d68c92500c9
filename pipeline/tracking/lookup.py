"""Finds the sweep or trial that a word names: a folder, an MLflow run id, `latest` or `previous`."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.results.folder import OUTPUTS, Damaged, Manifest, Sweep, SweepFolder, sweeps_in
from pipeline.tracking.backend import PARENT, Backend, Run
from pipeline.tracking.content import is_preview
from pipeline.tracking.helper import Context, ask
from pipeline.tracking.store import Store

RUN_ID = re.compile("[0-9a-f]{32}")
_DOWNLOADS = "pipeline-download-"


def is_download(sweep: Sweep) -> bool:
    return sweep.folder.path.parent.name.startswith(_DOWNLOADS)


@dataclass(frozen=True)
class Known:
    """A sweep that `latest` or `previous` may stand for."""

    id: str
    started: float
    experiment: str
    kind: str
    word: str  # its folder or its run id


def _is_sweep(run: Run) -> bool:
    """Other tools on a shared server may use a tag `sweep` too."""
    return "sweep" in run.tags and "folder" in run.tags


def sweep_run(backend: Backend, run: Run) -> Run:
    """The run of the sweep that this run is, or is a trial of."""
    parent = backend.run(run.tags[PARENT]) if PARENT in run.tags else run
    if not _is_sweep(parent) or (parent is not run and "trial" not in run.tags):
        raise UsageError(f"the run {run.id} is no sweep or trial of this pipeline. Check the id.")
    return parent


def _own_folder(run: Run) -> Path | None:
    """The folder that a sweep was sent from, if it is still there."""
    folder = SweepFolder(Path(run.tags["folder"]))
    with suppress(UsageError):
        if folder.manifest().id == run.tags["sweep"]:
            return folder.path
    return None


def stored_sweeps(context: Context, experiment: str | None) -> list[Known]:
    """A task for the helper: the sweeps in the store, of one experiment or all."""
    backend = context.open(writes=False)
    names = {number: name for number, name in backend.experiments().items() if experiment in (None, name)}
    return [
        Known(run.tags["sweep"], run.started / 1e3, names[run.experiment], run.tags.get("kind", "sweep"), run.id)
        for run in backend.runs(list(names), "sweep")
        if _is_sweep(run)
    ]


def _fetch(context: Context, run_id: str, scratch: Path) -> Path:
    """The sweep's own folder if it is still there, and otherwise one rebuilt from the artifacts."""
    backend = context.open(writes=False)
    run = backend.run(run_id)
    parent = sweep_run(backend, run)
    if run is parent and (own := _own_folder(parent)):
        return own
    folder = SweepFolder(scratch / _file_name(parent.name))
    children = backend.runs([run.experiment], PARENT, run.id) if run is parent else [run]
    places = {child.id: folder.trial(_file_name(child.tags["trial"])) for child in children if "trial" in child.tags}
    places[parent.id] = folder.path
    for each in (parent, *children):
        if each.id in places:
            backend.download(each, places[each.id])
    for path in filter(is_preview, list(folder.path.rglob("*.txt"))):
        path.unlink()
    if not any(places[run.id].rglob("*.json")):
        raise UsageError(f"MLflow has no files for the run {run_id}. Use its folder, or send that again with `sync`.")
    return places[run.id]


def _file_name(name: str) -> str:
    """A name from the store, made safe as one part of a path."""
    return re.sub(r"^\.|[/\0]", "_", name)[:200] or "_"


@dataclass
class Lookup:
    store: Store
    warn: Callable[[str], None]
    experiment: str | None = None  # unset, that of the latest sweep
    only_sweeps: bool = False  # so that a replay or a tuning is never taken for last night's run

    def resolve(self, word: str) -> str:
        """Turns `latest` and `previous` into a folder or a run id, and leaves any other word as it is."""
        return self._recent(word) if word in ("latest", "previous") and not Path(word).exists() else word

    def sweep(self, word: str) -> Sweep:
        """A trial is given as a sweep of one."""
        word = self.resolve(word)
        path = Path(word).expanduser()
        if RUN_ID.fullmatch(word) and not path.exists():
            path = self._download(word)
        if path.name in ("results.csv", "sweep.json", "result.json"):
            path = path.parent
        if (path / "result.json").exists():
            return self._sweep_of_one(path)
        sweep = SweepFolder(path).load()
        for message in sweep.damage:
            self.warn(message)
        return sweep

    def trial(self, word: str) -> Path:
        sweep = self.sweep(word)
        if len(sweep.results) != 1:
            raise UsageError(
                f"{word} has {len(sweep.results)} trials. Name one, by its folder under trials/ or its run id."
            )
        return sweep.folder.trial(sweep.results[0].trial)

    def _sweep_of_one(self, trial: Path) -> Sweep:
        trial = trial.resolve()
        folder = SweepFolder(trial.parent.parent, trial.parent.name)
        try:
            result = folder.checked_result(trial.name)
            if not result:
                raise Damaged(f"{trial / 'result.json'} is no file")
        except Damaged as error:
            raise UsageError(f"{error}. Use another copy of the trial, such as MLflow's.") from None
        return Sweep(
            folder, Manifest("", result.started, trials=[trial.name], environment=result.environment), [result]
        )

    def _download(self, run_id: str) -> Path:
        if not self.store.exists:
            raise UsageError(f"there is no store at {self.store}. Run a sweep here first, or set tracking.uri.")
        scratch = Path(tempfile.mkdtemp(prefix=_DOWNLOADS))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return ask(self.store, _fetch, run_id, scratch, notify=self.warn)

    @cached_property
    def _known(self) -> list[Known]:
        """The latest first. A confirmation belongs to a comparison, and is never among them."""
        found = {}
        if self.store.exists:
            try:
                found = {known.id: known for known in ask(self.store, stored_sweeps, self.experiment, notify=self.warn)}
            except UsageError as error:
                self.warn(f"Only the folders under {OUTPUTS}/ were searched. {error}")
        for folder, manifest in sweeps_in(OUTPUTS, self.warn):
            found[manifest.id] = Known(
                manifest.id, manifest.started, manifest.experiment, manifest.kind, str(folder.path)
            )
        kinds = ("sweep",) if self.only_sweeps else ("sweep", "tune", "replay", "profile")
        wanted = (known for known in found.values() if known.kind in kinds)
        return sorted(wanted, key=lambda known: (known.started, known.word), reverse=True)

    def _recent(self, word: str) -> str:
        experiment = self.experiment or (self._known[0].experiment if self._known else "any experiment")
        matching = [known.word for known in self._known if known.experiment == experiment]
        index = ("latest", "previous").index(word)
        if index >= len(matching):
            raise UsageError(f"there is no {word} sweep of {experiment} in {OUTPUTS}/ or {self.store}. Run one first.")
        return matching[index]
