"""Where MLflow keeps its runs: a SQLite file, or whatever else MLflow's client can reach."""

import os
import re
import shlex
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from pipeline.errors import UsageError
from pipeline.results.folder import OUTPUTS, SweepFolder
from pipeline.system.credentials import MASK, scrubbed, without_password
from pipeline.system.text import require_file

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def mlflow_environment() -> dict[str, str]:
    """The variables to add for a process that imports MLflow. The user's own values hold."""
    return {name: value for name, value in _DEFAULTS.items() if name not in os.environ}


def set_mlflow_defaults() -> None:
    """For a program that imports MLflow itself. The pipeline never changes its caller's environment."""
    os.environ.update(mlflow_environment())


def sqlite_uri(database: Path) -> str:
    """A ? or % in a URI would open another file, so a database in such a folder is named relative to that folder."""
    return f"sqlite:///{database.name if re.search('[?%#]', str(database)) else database}"


def _with_escaped_password(uri: str) -> str:
    """Escapes a pasted password that holds / ? or #, the start of which would otherwise be taken for a port."""
    found = re.fullmatch(r"(https?://[^:/?#@\[]*:)(?!\d*(?:[/?#]|$))(.*)(@[^@]*)", uri, re.DOTALL)
    return found[1] + quote(found[2], safe="%") + found[3] if found else uri


@dataclass(frozen=True)
class Store:
    uri: str = field(repr=False)  # it may hold a password
    database: Path | None = None
    is_default: bool = field(default=False, compare=False)  # so that a command need not name it

    @classmethod
    def at(cls, uri: str | None) -> "Store":
        if not uri:
            default = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{OUTPUTS}/mlflow.db"
            return replace(cls.at(default), is_default=True)
        if uri.startswith("sqlite:///") and not re.search(r"\?\w+=[^/]*$", uri):
            database = Path(uri.removeprefix("sqlite:///")).expanduser().resolve()
            require_file(database)  # it would be replaced by a new database
            if re.search(r"\?|%[0-9a-fA-F]{2}", database.name):
                raise UsageError(f"MLflow would take {database.name} for another file. Choose a name with no ? or %.")
            return cls(sqlite_uri(database), database)
        if uri.startswith("file:") or not re.match(r"[\w+-]+://|databricks(-uc)?$|none$", uri):
            shown = without_password(f"tracking.uri={uri}")
            raise UsageError(f"{shown} is no database or server. Write sqlite:///FILE.db, http://HOST or none.")
        if MASK in uri and uri == without_password(uri):
            raise UsageError(
                f"in {uri}, {MASK} stands for credentials, which are never stored. Put yours in its place."
            )
        return cls(_with_escaped_password(uri))

    def __str__(self) -> str:
        return str(self.database or without_password(self.uri))

    @property
    def is_off(self) -> bool:
        return self.uri == "none"

    @property
    def exists(self) -> bool:
        return self.database.exists() if self.database else not self.is_off

    @property
    def address(self) -> str | None:
        """Where a browser finds the store, if it is a server."""
        is_server = self.uri.startswith(("http://", "https://"))
        return re.sub(rf"{re.escape(MASK)}@|[?#;].*", "", str(self)).rstrip("/") if is_server else None

    def command(self, *words: str) -> str:
        """A command that uses this store, with any credentials masked."""
        own = [] if self.is_default else [f"tracking.uri={f'sqlite:///{self}' if self.database else self}"]
        return shlex.join(["python", "-m", "pipeline", *words, *own])

    def sync_command(self, folder: SweepFolder, other_experiment: bool = False) -> str:
        words = ["sync", f"./{folder.path}" if str(folder.path).startswith("-") else str(folder.path)]
        if other_experiment:
            words.append(f"tracking.experiment={folder.manifest().experiment}-{time.strftime('%Y%m%d-%H%M%S')}")
        return self.command(*words)

    def describe(self, error: Exception | str) -> str:
        """One line about an error, free of this store's credentials."""
        text = str(error) if self.database else scrubbed(str(error), [self.uri])
        return " ".join(text.split())[:400].rstrip(".") or type(error).__name__
