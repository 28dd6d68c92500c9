"""What the pipeline asks of a store. `sqlite` answers for a local file, and `client` for any store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from pipeline.errors import UsageError

PARENT = "mlflow.parentRunId"


class StoreError(UsageError):
    """A store could not be read or written. The message gives the cause, and the remedy where one is known."""


class UnusableExperiment(StoreError):
    """The experiment is deleted or cannot be created, although the store answers."""


class Metric(NamedTuple):
    key: str
    value: float
    timestamp: int  # like every time in a store, in milliseconds since 1970
    step: int


@dataclass(frozen=True)
class Run:
    """A run that is in the store."""

    id: str
    experiment: str  # its id
    name: str
    started: int
    status: str
    tags: dict[str, str]
    artifact_uri: str


@dataclass(frozen=True)
class NewRun:
    name: str
    started: int
    tags: dict[str, str]
    status: str = "RUNNING"
    ended: int | None = None
    params: dict[str, str] = field(default_factory=dict)
    metrics: list[Metric] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)  # by their names in the store


class Backend(Protocol):
    """Deleted runs and experiments are never listed."""

    def experiments(self) -> dict[str, str]:
        """The name of each experiment, by its id."""

    def experiment(self, name: str) -> str:
        """The experiment's id. It is created if need be."""

    def tag_experiment(self, experiment: str, key: str, value: str) -> None: ...

    def run(self, run_id: str) -> Run: ...

    def runs(self, experiments: Sequence[str], tag: str, value: str | None = None) -> list[Run]:
        """All runs whose tag has this value. With no value, the runs that have the tag, or at least the latest."""

    def add(self, experiment: str, runs: Sequence[NewRun]) -> list[Run]:
        """A run that is cut off midway is either absent or still RUNNING."""

    def tag(self, runs: Sequence[Run], tags: Mapping[str, str | None]) -> None:
        """Sets these tags, and removes those whose value is None."""

    def end(self, run: Run, status: str, ended: int) -> None: ...

    def delete(self, run: Run) -> None: ...

    def file_sizes(self, run: Run) -> dict[str, int]: ...

    def upload(self, run: Run, files: Mapping[str, Path]) -> None: ...

    def download(self, run: Run, folder: Path) -> None: ...
