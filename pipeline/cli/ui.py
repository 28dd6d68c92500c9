"""`ui`: MLflow's own UI, on this machine only, opened on a sweep's trials."""

import json
import socket
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException

from pipeline.cli.terminal import say
from pipeline.errors import UsageError
from pipeline.system.credentials import without_password
from pipeline.system.processes import Tethered
from pipeline.tracking.store import PARENT, Store, recent_sweeps

_NAME = "attributes.`Run Name`"
_METRICS = ("time_ms", "tflops", "gbps", "vs_baseline")


def _page(store: Store) -> str:
    """Saves a view of the latest sweep's trials. Sorted by time, they are not folded under their parent."""
    with store.reading() as client:
        if not (found := recent_sweeps(client)):
            raise UsageError(f"{store} holds no sweep. Run one, or load one with `python -m pipeline sync FOLDER`.")
        latest = found[0].info
        view = {
            "searchFilter": f"tags.`{PARENT}` = '{latest.run_id}'",
            "orderByKey": "metrics.`time_ms`",
            "orderByAsc": True,
            "selectedColumns": [*(f"metrics.`{name}`" for name in _METRICS), "tags.`status`", "tags.`reason`"],
            "columnOrder": ["0", _NAME, "runDateAndNestInfo", "metrics.`time_ms`"],
            "columnWidths": {_NAME: 380},
        }
        client.set_experiment_tag(latest.experiment_id, "mlflow.sharedViewState.latest", json.dumps(view))
    return f"#/experiments/{latest.experiment_id}/runs?workflowType=machine_learning&viewStateShareKey=latest"


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException):
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def serve_ui(store: Store, port: int) -> int:
    page = _page(store)
    if store.uri.startswith("http"):
        say(f"Open {str(without_password(store.uri)).rstrip('/')}/{page}")
        return 0
    try:
        socket.create_server(("127.0.0.1", port or -1)).close()
    except (OSError, OverflowError):
        raise UsageError(f"port {port} cannot be used. Choose another with --port.") from None
    options = ["--backend-store-uri", store.uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        folder = store.database and store.database.parent
        server = Tethered([sys.executable, "-m", "mlflow", "server", *options], cwd=folder, stdout=log, stderr=log)
        try:
            while server.process.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.process.poll() is None:
                say(f"Open http://127.0.0.1:{port}/{page}\nCtrl-C stops it.")
            server.process.wait()
        finally:
            server.stop()
        log.seek(0)
        raise UsageError(f"MLflow's server ended: {' '.join(log.read().splitlines()[-1:])}. Run `doctor`.")
