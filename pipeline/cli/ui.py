"""`ui`: MLflow's own UI, on this machine only, opened on a sweep's trials."""

import socket
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlencode

from pipeline.review.store import PARENT, Store, without_password
from pipeline.review.terminal import say
from pipeline.spec.errors import UsageError
from pipeline.sweep.child import Tethered

_COLUMNS = (
    "metrics.`time_ms`",
    "metrics.`tflops`",
    "metrics.`gbps`",
    "metrics.`vs_baseline`",
    "tags.`status`",
    "tags.`reason`",
)


def _page(store: Store) -> str:
    """Filtered by their parent, the trials are listed flat; under it they would start collapsed."""
    with store.reading() as client:
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        latest = client.search_runs(experiments, "tags.sweep != ''", max_results=1, order_by=["start_time DESC"])
    if not latest:
        raise UsageError(f"{store} holds no sweep. Run one, or load one with `python -m pipeline sync FOLDER`.")
    query = {"workflowType": "machine_learning", "searchFilter": f"tags.`{PARENT}` = '{latest[0].info.run_id}'"}
    query["selectedColumns"] = ",".join(_COLUMNS)
    return f"#/experiments/{latest[0].info.experiment_id}/runs?{urlencode(query, quote_via=quote)}"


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
