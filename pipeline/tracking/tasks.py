"""What `sync` and `ui` ask of the helper process."""

from contextlib import suppress

from pipeline.results.folder import SweepFolder
from pipeline.tracking import view
from pipeline.tracking.backend import PARENT, Backend, Run, StoreError
from pipeline.tracking.helper import Context
from pipeline.tracking.logger import SweepLogger
from pipeline.tracking.lookup import stored_sweeps, sweep_run


def send(context: Context, folder: SweepFolder, experiment: str | None) -> int:
    """Sends the store what it lacks of a sweep. Returns the number of trials that it lacked."""
    logger = SweepLogger(context.open(writes=True), SweepFolder(folder.path.resolve()), experiment)
    sent = logger.add(folder.manifest().trials)
    logger.finish()
    return sent


def link_to_run(context: Context, run_id: str) -> tuple[str, str]:
    """The name of the sweep that a run is or belongs to, and the link to its trials."""
    backend = context.open(writes=True)
    return _link(backend, sweep_run(backend, backend.run(run_id)))


def link_to_latest(context: Context) -> tuple[str, str]:
    """As `link_to_run`, for the store's latest sweep. A confirmation belongs to a comparison, and is never that."""
    found = [known for known in stored_sweeps(context, None) if known.kind != "confirm"]
    if not found:
        raise StoreError("it holds no sweep. Run one, or load one with `python -m pipeline sync FOLDER`.")
    return link_to_run(context, max(found, key=lambda known: known.started).word)


def link_to_folder(context: Context, folder: SweepFolder) -> tuple[str, str] | None:
    """As `link_to_run`, or None if the store lacks the sweep."""
    backend = context.open(writes=True)
    copies = backend.runs(list(backend.experiments()), "sweep", folder.manifest().id)
    return _link(backend, copies[0]) if copies else None


def _link(backend: Backend, parent: Run) -> tuple[str, str]:
    """Saves the view anew: the sweep may still be running, or come from a release that saved none."""
    children = backend.runs([parent.experiment], PARENT, parent.id)
    with suppress(Exception):  # someone who may only read the store gets the view that the sweep saved
        view.save(backend, parent, [run for run in children if "superseded" not in run.tags])
    return parent.name, view.link(parent)
