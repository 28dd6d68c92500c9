"""Where MLflow keeps its runs. Importing MLflow is slow, so that waits for `connect`."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pipeline.errors import UsageError
from pipeline.results.folder import OUTPUTS
from pipeline.system.credentials import without_password
from pipeline.system.storage import replacing
from pipeline.tracking.sqlite import syncing

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

PARENT = "mlflow.parentRunId"
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # MLflow's own defaults wait for minutes on a server that is down
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def set_mlflow_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


@dataclass(frozen=True)
class Store:
    """A `?` or `%` in a URI would open another file, so such a SQLite path is named relative to its own folder."""

    uri: str
    database: Path | None = None

    @classmethod
    def at(cls, uri: str | None) -> "Store":
        uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{OUTPUTS}/mlflow.db"
        if uri.startswith("sqlite:///") and not re.search(r"\?\w+=[^/]*$", uri):
            database = Path(uri.removeprefix("sqlite:///")).expanduser().resolve()
            return cls(f"sqlite:///{database.name if re.search('[?%#]', str(database)) else database}", database)
        if uri.startswith("file:") or not re.match(r"[\w+-]+://|databricks|none$", uri):
            raise UsageError(
                f"the tracking URI {uri} is no database or server. Write sqlite:///FILE.db, http://HOST or none."
            )
        return cls(uri)

    def __str__(self) -> str:
        return str(self.database or without_password(self.uri))

    @property
    def is_off(self) -> bool:
        return self.uri == "none"

    @property
    def exists(self) -> bool:
        return self.database.exists() if self.database else not self.is_off

    @property
    def artifacts(self) -> str | None:
        return (self.database.parent / "mlartifacts").as_uri() if self.database else None

    def connect(self) -> "MlflowClient":
        set_mlflow_defaults()
        from mlflow import MlflowClient

        logging.disable(logging.WARNING)
        if not self.database:
            return MlflowClient(self.uri)
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with chdir(self.database.parent), FileLock(f".{self.database.name}.lock"):
            if not self.database.exists():  # a creation that is raced or interrupted breaks the database
                with replacing(self.database) as partial, syncing("off"):
                    MlflowClient(f"sqlite:///{partial.name}").search_experiments(max_results=1)
                    with partial.open("rb") as written:
                        os.fsync(written.fileno())
            return MlflowClient(self.uri)

    def describe(self, error: Exception) -> str:
        return " ".join(str(error).replace(self.uri, str(self)).split())[:300] or type(error).__name__

    @contextmanager
    def reading(self) -> Iterator["MlflowClient"]:
        if not self.exists:
            raise UsageError(f"there is no store at {self}. Run a sweep here first, or set tracking.uri.")
        try:
            yield self.connect()
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"MLflow at {self}: {self.describe(error)}. Check the run id and tracking.uri.") from None


def recent_sweeps(client: "MlflowClient") -> list["Run"]:
    """The latest first. A confirmation belongs to a comparison, and is never the latest sweep."""
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments, "tags.sweep != ''", order_by=["start_time DESC"], max_results=500)
    return [run for run in runs if run.data.tags.get("kind") != "confirm"]


def runs_tagged(client: "MlflowClient", experiment: str, tag: str, value: str) -> Iterator["Run"]:
    if not value.isalnum():
        raise ValueError(f"{value!r} is not an id")
    token = None
    while True:
        page = client.search_runs([experiment], f"tags.`{tag}` = '{value}'", page_token=token)
        yield from page
        if not (token := page.token):
            return
