"""Finds the sweep or trial that a word names: a folder, an MLflow run id, `latest` or `previous`."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.results.folder import OUTPUTS, Manifest, Sweep, SweepFolder, sweeps_in
from pipeline.tracking.store import PARENT, Store, recent_sweeps, runs_tagged

_DOWNLOADS = "pipeline-download-"


def is_download(sweep: Sweep) -> bool:
    return sweep.folder.path.parent.name.startswith(_DOWNLOADS)


@dataclass
class Lookup:
    store: Store
    warn: Callable[[str], None]
    experiment: str | None = None  # unset, that of the latest sweep
    only_sweeps: bool = False  # so that a replay or a tuning is never taken for last night's run

    def sweep(self, word: str) -> Sweep:
        """A trial is given as a sweep of one."""
        if word in ("latest", "previous") and not Path(word).exists():
            word = self._recent(word)
        path = Path(word).expanduser()
        if re.fullmatch("[0-9a-f]{32}", word) and not path.exists():
            path = self._fetch(word)
        if path.name in ("results.csv", "sweep.json", "result.json"):
            path = path.parent
        if not (path / "result.json").exists():
            return SweepFolder(path).load()
        path = path.resolve()
        folder = SweepFolder(path.parent.parent, path.parent.name)
        if not (result := folder.result(path.name)):
            raise UsageError(f"{path / 'result.json'} is damaged. Use another copy of the trial, such as MLflow's.")
        manifest = Manifest("", result.started, trials=[path.name], environment=result.environment)
        return Sweep(folder, manifest, [replace(result, trial=path.name)])

    def trial(self, word: str) -> Path:
        sweep = self.sweep(word)
        if len(sweep.results) != 1:
            raise UsageError(
                f"{word} has {len(sweep.results)} trials. Name one, by its folder under trials/ or its run id."
            )
        return sweep.folder.trial(sweep.results[0].trial)

    @cached_property
    def _known(self) -> list[tuple[float, str, str]]:
        """When each sweep began, its experiment, and its folder or run id; the latest first."""
        found = {}
        try:
            with self.store.reading() as client:
                names = {experiment.experiment_id: experiment.name for experiment in client.search_experiments()}
                for run in recent_sweeps(client):
                    entry = run.info.start_time / 1e3, names[run.info.experiment_id], run.info.run_id
                    found[run.data.tags["sweep"]] = entry, run.data.tags.get("kind", "sweep")
        except UsageError as error:
            if self.store.exists:
                self.warn(f"Only the folders under {OUTPUTS}/ were searched. {error}")
        for folder, manifest in sweeps_in(OUTPUTS):
            found[manifest.id] = (manifest.started, manifest.experiment, str(folder.path)), manifest.kind
        kinds = ("sweep",) if self.only_sweeps else ("sweep", "tune", "replay", "profile")
        return sorted((entry for entry, kind in found.values() if kind in kinds), reverse=True)

    def _recent(self, word: str) -> str:
        experiment = self.experiment or (self._known[0][1] if self._known else "any experiment")
        matching = [reference for _, name, reference in self._known if name == experiment]
        if len(matching) <= (word == "previous"):
            raise UsageError(f"there is no {word} sweep of {experiment} in {OUTPUTS}/ or {self.store}. Run one first.")
        return matching[word == "previous"]

    def _fetch(self, run_id: str) -> Path:
        """The sweep's own folder if it is still there, and otherwise one rebuilt from the artifacts."""
        with self.store.reading() as client:
            run = client.get_run(run_id)
            parent = client.get_run(run.data.tags[PARENT]) if PARENT in run.data.tags else run
            if "sweep" not in parent.data.tags:
                raise UsageError(f"the run {run_id} is no sweep or trial of this pipeline. Check the id.")
            folder = SweepFolder(Path(parent.data.tags.get("folder", "")))
            with suppress(UsageError):
                if run is parent and folder.manifest().id == parent.data.tags["sweep"]:
                    return folder.path
            scratch = tempfile.mkdtemp(prefix=_DOWNLOADS)
            atexit.register(shutil.rmtree, scratch, ignore_errors=True)
            folder = SweepFolder(Path(scratch, run_id))
            children = [*runs_tagged(client, run.info.experiment_id, PARENT, run_id)] if run is parent else [run]
            places = {child.info.run_id: folder.trial(Path(child.data.tags["trial"]).name) for child in children}
            for source, place in {parent.info.run_id: folder.path, **places}.items():
                place.mkdir(parents=True, exist_ok=True)
                client.download_artifacts(source, "", str(place))
        if not any((path := places.get(run_id, folder.path)).glob("*.json")):
            raise UsageError(
                f"MLflow has no files for the run {run_id}. Use its folder, or send that again with `sync`."
            )
        return path
