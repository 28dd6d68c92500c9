"""`ui`: MLflow's own UI, on this machine only, over the store that sweeps write to."""

import os
import socket
import sys
from typing import NoReturn

from pipeline.review.store import Store
from pipeline.review.terminal import say
from pipeline.spec.errors import UsageError


def serve_ui(store: Store, port: int) -> NoReturn:
    if store.uri.startswith("http"):
        raise UsageError(f"{store} is a server with a UI of its own. Open it in a browser.")
    if store.database and not store.database.exists():
        raise UsageError(f"there is no store at {store}. Run a sweep here first, or set tracking.uri.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise UsageError(f"port {port} cannot be used. Choose another with --port.") from None
    client = store.connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    latest = client.search_runs(experiments, max_results=1, order_by=["attributes.start_time DESC"])
    experiment = latest[0].info.experiment_id if latest else experiments[0]
    say(f"Open http://127.0.0.1:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning")
    sys.stdout.flush()
    options = ["--backend-store-uri", store.uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options])
