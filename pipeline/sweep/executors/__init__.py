"""Where a sweep's jobs run: on this machine's cards, on Ray, or in a Slurm array."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from pipeline.errors import UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.schema.options import Local, Ray, SweepOptions
from pipeline.sweep.environment import Environment
from pipeline.sweep.executors.local import local_runners
from pipeline.sweep.executors.pool import Pool
from pipeline.sweep.jobs import Job
from pipeline.sweep.listener import Listener


class Executor(Protocol):
    troubles: list[str]  # why some trials may not have run

    def open(self) -> Environment: ...

    def submit(self, jobs: Sequence[Job]) -> None: ...

    def withdraw(self) -> None:
        """Forgets the jobs that have not begun."""

    def results(self) -> Iterator[Result]:
        """Each is in the sweep's folder by the time it is given."""

    def close(self) -> None: ...


def start(options: SweepOptions, folder: SweepFolder, listener: Listener) -> Executor:
    choice, kind, gpus = options.executor, options.device, options.gpus
    if isinstance(choice, Local):
        return Pool(local_runners(kind, gpus, listener.keeps_workers), folder, needs_all=True, note=listener.note)
    if gpus is not None:
        raise UsageError(f"gpus picks cards of this machine, and executor={choice.name} has its own. Leave it out.")
    try:
        if isinstance(choice, Ray):
            from pipeline.sweep.executors.ray import RayPool

            return RayPool(choice.address, kind, folder, listener.note)
        from pipeline.sweep.executors.slurm import SlurmArray

        return SlurmArray(kind, folder, listener.note, **choice.model_dump(exclude={"name"}))
    except ModuleNotFoundError as error:
        raise UsageError(f"executor={choice.name} needs {error.name}. Run: pip install '.[{choice.name}]'") from None
