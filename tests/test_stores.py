"""Servers that answer badly, and stores that earlier releases wrote."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support import BRIEF, ROOT, command, result, stored_sweep, tracked

from pipeline.tracking.background import BackgroundLogger
from pipeline.tracking.store import Store


@pytest.fixture
def trickling():
    """The address of a server whose answer never ends, and an event that its first request sets."""
    asked = threading.Event()

    def answer(server):
        with suppress(OSError), server.accept()[0] as connection:
            asked.set()
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
            while True:
                connection.sendall(b" ")
                time.sleep(1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        yield f"http://ada:se/cret@127.0.0.1:{server.getsockname()[1]}", asked


def test_a_server_that_sends_a_byte_a_second_is_announced_and_left(trickling):
    stored_sweep("sweep", [result("a", 1)])
    code, text = command(f"sync sweep tracking.uri={trickling[0]}")
    assert code == 1 and "Waiting for MLflow at http://***@127.0.0.1" in text and "no whole answer came in 10 s" in text
    assert trickling[1].is_set() and "cret" not in text


def test_an_interrupted_sweep_does_not_wait_for_such_a_server(trickling):
    with closing(BackgroundLogger(Store.at(trickling[0]))) as tracker:
        tracker.begin(stored_sweep("sweep", [result("a", 1)]))
        assert trickling[1].wait(60)
        started = time.monotonic()
        assert "interrupted" in tracker.finish(in_a_hurry=True)
    assert time.monotonic() - started < 3


@pytest.mark.slow
@pytest.mark.parametrize("release", ["1b6c6a2", "d0e727d"])
def test_a_sweep_and_a_store_of_an_earlier_release_sync_and_continue(release):
    archive = subprocess.run(["git", "-C", ROOT, "archive", release], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's history")
    Path("release").mkdir()
    subprocess.run(["tar", "-x", "-C", "release"], input=archive.stdout, check=True)
    # Those releases need a package that this one does not.
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", "release", "simpleeval"], check=True)
    words = f"-m size=8 device=cpu {BRIEF}"
    earlier = ["env", f"PYTHONPATH={Path('release').resolve()}", sys.executable, "-m", "pipeline"]
    subprocess.run([*earlier, *words.split(), "tile=4,8"], check=True)
    _, (parent,), children = tracked()
    records = {path: path.read_bytes() for path in Path().glob("*/trials/*/*")}

    assert "sent 0 of 2" in command("sync sweep")[1]
    assert {run.data.tags["sweep.current"] for run in tracked()[2]} == {"true"}
    assert command(f"{words} tile=4,8,16")[0] == 0
    assert all(path.read_bytes() == content for path, content in records.items())
    _, (same_parent,), now = tracked()
    assert same_parent.info.run_id == parent.info.run_id
    assert {run.info.run_id for run in children} < {run.info.run_id for run in now}
    assert sorted(run.data.params["tile"] for run in now if "superseded" not in run.data.tags) == ["16", "4", "8"]

    Path("sweep").rename("gone")
    assert command(f"replay {children[0].info.run_id} out=again")[0] == 0
    assert "3 ok" in command(f"report {parent.info.run_id} --format markdown")[1]
