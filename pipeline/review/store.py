"""Where MLflow keeps its runs. Importing MLflow is slow, so that waits for `connect`."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pipeline.results.folder import OUTPUTS
from pipeline.results.storage import replacing
from pipeline.spec.errors import UsageError

if TYPE_CHECKING:
    from mlflow import MlflowClient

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
    """A SQLite file is named relative to its own folder, because a `?` or `%` in a URI would open another file."""

    uri: str
    database: Path | None = None

    @classmethod
    def at(cls, uri: str | None) -> "Store":
        uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{OUTPUTS}/mlflow.db"
        if uri.startswith("sqlite:///") and not re.search(r"\?\w+=[^/]*$", uri):
            database = Path(uri.removeprefix("sqlite:///")).expanduser().resolve()
            return cls(f"sqlite:///{database.name}", database)
        if uri.startswith("file:") or not re.match(r"[\w+-]+://|databricks", uri):
            raise UsageError(
                f"the tracking URI {uri} is no database or server. Write sqlite:///FILE.db or http://HOST."
            )
        return cls(uri)

    def __str__(self) -> str:
        return str(self.database or re.sub(r"//[^/]*@", "//", self.uri))  # without a password

    @property
    def artifacts(self) -> str | None:
        return (self.database.parent / "mlartifacts").as_uri() if self.database else None

    def connect(self) -> "MlflowClient":
        """Moves this process into a SQLite store's folder."""
        set_mlflow_defaults()
        from mlflow import MlflowClient

        logging.disable(logging.WARNING)
        if self.database:
            self.database.parent.mkdir(parents=True, exist_ok=True)
            os.chdir(self.database.parent)
            with FileLock(f".{self.database.name}.lock"):
                if not self.database.exists():  # a creation that is raced or interrupted breaks the database
                    with replacing(self.database) as partial:
                        MlflowClient(f"sqlite:///{partial.name}").search_experiments(max_results=1)
        return MlflowClient(self.uri)
