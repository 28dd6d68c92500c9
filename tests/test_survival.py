"""What a sweep leaves behind when things go wrong, with real processes."""

import json
import os
import random
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path

import psutil
import pytest
from support import (
    BRIEF,
    COMMAND,
    ENVIRONMENT,
    OFFLINE,
    cli,
    command,
    finished,
    python_kernel,
    results,
    start,
    tracked,
    wait_for,
)

from pipeline import load_results


def stop(sweep, number):
    """As a terminal or a scheduler does, the signal goes to more than the first process."""
    helpers = psutil.Process(sweep.pid).children(recursive=True)
    for process in [sweep, *(helpers if number == signal.SIGTERM else [])]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    printed = sweep.communicate()[0]
    wait_for(lambda: not any(map(is_alive, helpers)), 15)
    assert "Traceback" not in printed, printed


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_whole(folder=Path("sweep")):
    """A hidden file is one that was still being written, and goes when the sweep continues."""
    for path in folder.rglob("[!.]*.json"):
        assert json.loads(path.read_text())["format"]
    for path in [*folder.glob("[!.]*.csv"), *folder.glob("[!.]*.html")]:
        assert path.read_text().endswith(("\n", "</html>"))


@pytest.mark.slow
def test_a_sweep_stopped_after_four_of_nine_runs_the_other_five():
    words = "-m size=16,24,40 tile=16,32,64 device=cpu out=sweep"
    sweep = start(words)
    wait_for(lambda: len(finished()) >= 4)
    stop(sweep, signal.SIGINT)
    kept = finished()
    assert sweep.returncode == 130 and len(results()) == len(kept) < 9
    assert "the sweep was interrupted" in Path("sweep/report.html").read_text()

    done = cli(words)
    assert done.returncode == 0 and f"{len(kept)} of them already done" in done.stdout
    assert kept.items() <= finished().items() and Counter(results().status) == {"ok": 6, "skipped": 3}
    _, parents, children = tracked()
    assert [run.info.status for run in parents + children] == ["FINISHED"] * 10


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_nothing(kills):
    """Half fall in the start-up, while the folder and the store are made, and half among the trials."""
    rng, kept, count = random.Random(kills), {}, 6 * kills
    words = f"-m m=range(1,{count // 2 + 1}) n=8 k=8 tile=4,8 device=cpu timing=quick out=sweep"
    for kill in range(kills):
        sweep = start(words, XDG_CACHE_HOME=str(Path("cache").resolve()))
        if kill % 2:
            wait_for(lambda known=kept, own=sweep: len(finished()) > len(known) or own.poll() is not None)
        time.sleep(rng.uniform(0, 0.3 if kill % 2 else 3))
        if sweep.poll() is None:
            stop(sweep, (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT)[kill % 5])
        assert_whole()
        assert kept.items() <= finished().items()
        kept = finished()
        assert not kept or len(load_results("sweep")) == len(kept)
    assert cli(words, XDG_CACHE_HOME=str(Path("cache").resolve())).returncode == 0
    assert kept.items() <= finished().items() and list(results().status) == ["ok"] * count
    assert not list(Path("sweep").rglob(".partial-*"))
    _, parents, children = tracked()
    assert [run.info.status for run in parents + children] == ["FINISHED"] * (1 + count)


def test_a_worker_that_holds_pythons_lock_still_dies_with_its_sweep():
    kernel = python_kernel("Path('stuck').touch(); ctypes.PyDLL(None).sleep(25)")
    sweep = start(f"{kernel} {OFFLINE}")
    wait_for(Path("stuck").exists)
    stop(sweep, signal.SIGKILL)
    assert not finished()


def test_a_full_disk_blames_no_kernel_and_the_sweep_continues():
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    Path("small").mkdir()
    words = "-m m=range(1,9) n=8 k=8 device=cpu warmup=1 iterations=2 tracking.uri=none"
    script = 'mount -t tmpfs -o size=130k none small; "$@" out=small/sweep; echo "exit $?"; cp -a small/sweep .'
    full = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND, *words.split()],
        capture_output=True,
        text=True,
        env=os.environ | ENVIRONMENT,
    )
    assert "exit 1" in full.stdout and "No space left" in full.stderr and "Traceback" not in full.stderr
    assert_whole()
    kept = {path: time for path, time in finished().items() if json.loads(path.read_text())["status"] == "ok"}
    assert 0 < len(kept) < 8 and set(load_results("sweep").status) <= {"ok", "error"}
    assert command(f"{words} out=sweep")[0] == 0
    assert kept.items() <= finished().items() and list(results().status) == ["ok"] * 8


@pytest.mark.parametrize(("gpus", "statuses"), [("0", {"ok": 1, "error": 1}), ("0,1", {"ok": 5, "error": 1})])
def test_a_card_that_stops_answering_is_left_and_no_kernel_is_blamed(gpus, statuses, monkeypatch):
    """No worker can start on a card once a trial has left its mark."""
    card = "'dead' + os.environ.get('CUDA_VISIBLE_DEVICES', '-')"
    Path("sitecustomize.py").write_text(f"import os\nif os.path.exists({card}):\n    os._exit(1)\n")
    kernel = python_kernel(f"number == 1 and not Path('mended').exists() and (Path({card}).touch(), os.abort())")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=":")
    code, text = command(words := f"{kernel} -m number=range(6) gpus={gpus} {OFFLINE}")
    assert code == 1 and Counter(results().status) == statuses and "stopped answering" in text
    assert ("4 not run" in text) == (gpus == "0")

    next(Path().glob("dead?")).rename("mended")
    assert command(words)[0] == 0 and list(results().status) == ["ok"] * 6


def test_a_damaged_cache_entry_is_rebuilt(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    assert command(f"size=8 device=cpu {OFFLINE}")[0] == 0
    (library,) = Path("cache").rglob("binary")
    library.write_bytes(library.read_bytes()[:999])
    assert command(f"size=9 device=cpu {OFFLINE}")[0] == 0


@pytest.mark.slow
def test_two_sweeps_share_the_store_take_turns_and_cannot_share_a_folder(kind):
    log = "with open('turns', 'a') as log:\n        log.write(f'{os.getpid()}:{number}\\n')\n    time.sleep(0.05)"
    words = f"{python_kernel(log)} -m number=range(8) {BRIEF} device={kind}"
    Path("hold").touch()
    sweeps = [start(f"{words} out={name}") for name in ("sweep", "other")]
    wait_for(lambda: Path("sweep/sweep.json").exists() and Path("other/sweep.json").exists())
    code, text = command(f"{words} tracking.uri=none")
    Path("hold").unlink()
    assert code == 2 and "another sweep is running" in text
    assert all("not up to date" not in sweep.communicate()[0] and sweep.returncode == 0 for sweep in sweeps)
    turns = [trial for trial, _ in groupby(Path("turns").read_text().split())]
    assert len(turns) == len(set(turns)) == 16  # no trial's runs were interrupted by another's
    assert sum(a.split(":")[0] != b.split(":")[0] for a, b in pairwise(turns)) > 2
    _, parents, children = tracked()
    assert (len(parents), len(children)) == (2, 16)


@pytest.mark.slow
def test_a_silent_server_delays_a_sweep_by_under_15_s():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sweep = start(f"size=8 device=cpu {BRIEF} tracking.uri=http://user:secret@127.0.0.1:{silent.getsockname()[1]}")
        next(line for line in sweep.stdout if line.startswith("Report:"))
        waiting = time.monotonic()
        printed = sweep.communicate()[0]
    assert time.monotonic() - waiting < 15 and sweep.returncode == 0 and "pipeline sync sweep" in printed
    assert not [path for path in Path("sweep").rglob("*.[jyc]*") if "secret@" in path.read_text()]
