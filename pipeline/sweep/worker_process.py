"""Starts workers. It imports little, so that the first worker can load while the command line still does."""

from multiprocessing.connection import Pipe

from pipeline.system.processes import Child


class Worker(Child):
    def __init__(self, **environment: str) -> None:
        self.output, theirs = Pipe(duplex=False)
        with theirs:
            super().__init__("pipeline.trial.worker", theirs.fileno(), **environment)


_spare: list[Worker] = []


def start_spare() -> None:
    """It touches no device until it is greeted, so one that is never used does no harm."""
    _spare.append(Worker())


def new_worker(environment: dict[str, str]) -> Worker:
    return _spare.pop() if _spare and not environment else Worker(**environment)
