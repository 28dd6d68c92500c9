"""Copies a sweep's folder to a store: a parent run for the sweep, a child for each trial, and nothing twice."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.results.folder import Manifest, Sweep, SweepFolder
from pipeline.results.ranking import best_of_each, status_counts
from pipeline.results.ratios import over_shapes
from pipeline.tracking import view
from pipeline.tracking.backend import PARENT, Backend, NewRun, Run, UnusableExperiment
from pipeline.tracking.content import CURRENT, NOTE, as_tags, text, trial_run, verbatim

_MOST_AT_ONCE = 100  # trials; a local store is locked while they are written
_SUPERSEDED = {"superseded": "true", CURRENT: "false"}


def _experiment_for(backend: Backend, manifest: Manifest, chosen: str | None) -> str:
    """A sweep whose own experiment is deleted stays in the one that it has been sent to instead."""
    try:
        return backend.experiment(text(chosen or manifest.experiment or "kernels"))
    except UnusableExperiment:
        copies = [] if chosen else backend.runs(list(backend.experiments()), "sweep", manifest.id)
        if not copies:
            raise
        return copies[0].experiment


def _own_files(folder: Path) -> dict[str, Path]:
    """The ordinary files directly in a folder. A hidden one is a lock, or still being written."""
    paths = [] if folder.is_symlink() else folder.glob("[!.]*")
    return {path.name: path for path in paths if path.is_file() and not path.is_symlink()}


class SweepLogger:
    def __init__(self, backend: Backend, folder: SweepFolder, experiment: str | None = None) -> None:
        """`experiment` stands in for the sweep's own."""
        self._backend, self._folder = backend, folder
        manifest = folder.manifest()
        self._experiment = _experiment_for(backend, manifest, experiment)
        facts = {**manifest.environment, "command": manifest.command, "folder": folder.path}
        tags = as_tags(facts | {"sweep": manifest.id, "kind": manifest.kind})
        if copies := backend.runs([self._experiment], "sweep", manifest.id):
            self.parent = copies[0]
            backend.tag([self.parent], tags)
        else:
            new = NewRun(text(folder.path.name, 250), int(manifest.started * 1e3), tags)
            (self.parent,) = backend.add(self._experiment, [new])
        children = backend.runs([self._experiment], PARENT, self.parent.id) if copies else []
        self._children = {run.tags["trial"]: run for run in children if "trial" in run.tags}

    def add(self, trials: Sequence[str]) -> int:
        """Sends those of these trials that the store lacks, and counts them."""
        names = list(dict.fromkeys(trials))
        return sum(self._add(names[start : start + _MOST_AT_ONCE]) for start in range(0, len(names), _MOST_AT_ONCE))

    def _add(self, trials: Sequence[str]) -> int:
        new = []
        for result in filter(None, map(self._folder.result, trials)):
            if earlier := self._children.get(result.trial):
                if earlier.status != "RUNNING" and earlier.started == int(result.started * 1e3):
                    continue
                self._set_aside(earlier)
            tags = {PARENT: self.parent.id, "trial": result.trial, **view.listing_tags(self.parent)}
            new.append(trial_run(result, self._folder.trial(result.trial), tags))
        self._children |= {run.tags["trial"]: run for run in self._backend.add(self._experiment, new)}
        return len(new)

    def _set_aside(self, run: Run) -> None:
        """A trial has been run again. Its earlier run stays, unless that is half copied or never had a verdict."""
        if run.status == "RUNNING" or run.tags.get("status") == "error":
            self._backend.delete(run)
        else:
            self._backend.tag([run], {"trial": f"{run.tags['trial']}.superseded-{run.started}", **_SUPERSEDED})

    def finish(self) -> None:
        sweep = self._folder.load()
        self._mark_superseded(sweep)
        self._send_files()
        planned = set(sweep.manifest.trials)
        view.save(self._backend, self.parent, [run for name, run in self._children.items() if name in planned])
        winners = "\n".join(map(str, best_of_each(sweep.results)))
        ratios = [str(kernel) for kernels in over_shapes(sweep.results) for kernel in kernels]
        summary = verbatim("\n".join([status_counts(sweep), *sweep.manifest.troubles, *ratios, winners]))
        note = text(f"[The trials of this sweep]({view.link(self.parent)})\n\n{summary}")
        self._backend.tag([self.parent], {"winners": text(winners) or None, NOTE: note})
        status = "KILLED" if sweep.not_run else "FAILED" if any(r.failed for r in sweep.results) else "FINISHED"
        ended = max([sweep.manifest.started, *(result.finished for result in sweep.results)])
        self._backend.end(self.parent, status, int(ended * 1e3))

    def _mark_superseded(self, sweep: Sweep) -> None:
        """A trial may leave the plan when a sweep is continued. Saving the view lists it again if it comes back."""
        planned = set(sweep.manifest.trials)
        left = [run for name, run in self._children.items() if name not in planned]
        for run in left:
            if run.status == "RUNNING":
                self._backend.delete(run)
        unmarked = [run for run in left if run.status != "RUNNING" and run.tags.get(CURRENT) != "false"]
        self._backend.tag(unmarked, _SUPERSEDED)

    def _send_files(self) -> None:
        files = _own_files(self._folder.path)
        if inputs := _own_files(self._folder.inputs):
            sent = self._backend.file_sizes(self.parent)  # an input is named after its values, and may be large
            inputs = {f"inputs/{name}": path for name, path in inputs.items()}
            files |= {name: path for name, path in inputs.items() if sent.get(name) != path.stat().st_size}
        self._backend.upload(self.parent, files)
