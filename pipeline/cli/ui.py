"""`ui`: MLflow's own UI, on this machine only, opened on a sweep's trials."""

import os
import socket
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pipeline.cli.review import sync
from pipeline.cli.terminal import say, warn
from pipeline.errors import UsageError
from pipeline.results.folder import SweepFolder
from pipeline.system.processes import Tethered
from pipeline.tracking import tasks
from pipeline.tracking.helper import ask
from pipeline.tracking.lookup import RUN_ID, Lookup
from pipeline.tracking.store import Store, mlflow_environment


def _find(store: Store, word: str | None, experiment: str | None) -> tuple[str, str]:
    """The sweep's name, and the link to its trials. With no word, it is the latest sweep in the store."""
    if store.is_off:
        raise UsageError("tracking.uri=none is no store. Name one, or leave the key out.")
    if word or experiment:
        lookup = Lookup(store, warn, experiment)
        word = lookup.resolve(word or "latest")
        if Path(word).exists() or not RUN_ID.fullmatch(word):
            return _find_folder(store, SweepFolder(lookup.sweep(word).folder.path))
    if not store.exists:
        raise UsageError(f"there is no store at {store}. Run a sweep here first, or set tracking.uri.")
    return ask(store, tasks.link_to_run, word, notify=warn) if word else ask(store, tasks.link_to_latest, notify=warn)


def _find_folder(store: Store, folder: SweepFolder) -> tuple[str, str]:
    """A local store is sent a sweep that it lacks. One that others may see is sent nothing unasked."""
    found = ask(store, tasks.link_to_folder, folder, notify=warn)
    if not found and store.database:
        sync([folder.path], store)
        found = ask(store, tasks.link_to_folder, folder, notify=warn)
    if not found:
        raise UsageError(f"MLflow at {store} lacks {folder.path}. Send it with: {store.sync_command(folder)}")
    return found


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException):
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def serve_ui(store: Store, port: int, sweep: str | None = None, experiment: str | None = None) -> int:
    name, page = _find(store, sweep, experiment)
    if store.address:
        say(f"Open {store.address}/{page}\nIt lists the trials of {name}.")
        return 0
    try:
        socket.create_server(("127.0.0.1", port or -1)).close()
    except (OSError, OverflowError):
        raise UsageError(f"port {port} cannot be used. Choose another with --port.") from None
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = os.environ | mlflow_environment()
    environment["MLFLOW_BACKEND_STORE_URI"] = store.uri  # `ps` would show an argument to everyone
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        folder = store.database and store.database.parent
        command = [sys.executable, "-m", "mlflow", "server", *options]
        print("Starting MLflow's server.", file=sys.stderr)  # it takes several seconds
        server = Tethered(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            while server.process.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.process.poll() is None:
                say(f"Open http://127.0.0.1:{port}/{page}\nIt lists the trials of {name}. Ctrl-C stops the server.")
            server.process.wait()
        finally:
            server.stop()
        log.seek(0)
        last_words = store.describe(" ".join(log.read().splitlines()[-1:]))
        raise UsageError(f"MLflow's server ended: {last_words}. Run `doctor`.")
