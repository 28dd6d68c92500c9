"""Several cards, Ray and Slurm, all with the CPU device."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from support import ENVIRONMENT, EXAMPLES, OFFLINE, ROOT, command, finished, python_kernel, results, start, wait_for

from pipeline.errors import UsageError
from pipeline.sweep.executors.local import choose_cards

SAME = ["trial", "status", "reason", "error", "tolerance", "device"]
WAITS = "while Path('wait').exists() and len([*Path().glob('sweep/*/*/result.json')]) >= 2: time.sleep(0.05)"
SLURM = "executor=slurm executor.cluster=local executor.shards=2"


def conv2d():
    """A kernel with a header from -I, a reference that imports its neighbour, an input file and a baseline."""
    shutil.copytree(EXAMPLES / "conv2d", "own")
    Path("own/include").mkdir()
    Path("own/conv2d.cu").rename("own/include/body.cuh")
    Path("own/conv2d.cu").write_text("#include <body.cuh>\n")
    Path("own/conv2d.py").rename("own/neighbour.py")
    Path("own/conv2d.py").write_text("from neighbour import conv2d\n")
    with Path("own/conv2d.yaml").open("a") as file:
        file.write("    flags: -Iinclude\n")
    np.save("own/image.npy", np.random.default_rng(0).normal(size=(20, 30)))
    kernel = "kernel=own/conv2d.yaml baseline=own/conv2d.yaml inputs.image=own/image.npy"
    return f"{kernel} -m block_y=2,64 seed=range(4) device=cpu {OFFLINE}"


def assert_as_on_one_card(words):
    assert command(f"{words} out=local")[0] == 0
    pd.testing.assert_frame_equal(results()[SAME], results("local")[SAME])
    assert results().query("status == 'ok'").vs_baseline.notna().all() and results().host.notna().all()


def isolated(script, *arguments):
    """Ray and Slurm look for their address on the network, so they get one that has nothing but loopback."""
    namespace = ["unshare", *["-r"] * (os.geteuid() != 0), "-n", "-u", "-p", "-f", "--mount-proc", "--kill-child"]
    if not shutil.which("ip") or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("needs iproute2 and a network namespace")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
    words = [*namespace, "bash", ROOT / "tests" / "clusters" / script, *arguments]
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=400, env=os.environ | ENVIRONMENT | {"PATH": path}
    )
    assert done.returncode == 0 and "Traceback" not in done.stdout, done.stdout + done.stderr
    return done.stdout


def test_each_card_has_one_worker_and_one_trial_at_a_time():
    note = (
        "open('card' + os.environ['CUDA_VISIBLE_DEVICES'], 'a').write(f'{os.getpid()} {number}\\n'); time.sleep(0.02)"
    )
    assert command(f"{python_kernel(note)} gpus=0,2 -m number=range(8) {OFFLINE}")[0] == 0
    first, second = (np.loadtxt(f"card{card}", int) for card in (0, 2))
    assert len({*first[:, 0]}) == len({*second[:, 0]}) == 1 and first[0, 0] != second[0, 0]
    assert sorted([*{*first[:, 1]}, *{*second[:, 1]}]) == [*range(8)]


def test_cards_are_counted_within_the_visible_ones(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-ab")
    assert choose_cards("1,0") == ["GPU-ab", "5"] and choose_cards("all") == ["5", "GPU-ab"]
    for gpus, message in {"0,0": "twice", "2": "shows only 2", "two": "names no cards"}.items():
        with pytest.raises(UsageError, match=message):
            choose_cards(gpus)


@pytest.mark.slow
def test_ray_needs_no_shared_disk_and_outlives_a_node():
    pytest.importorskip("ray")
    words = f"{conv2d()} iterations=null timing.min_measure_s=0.6 timing.max_measure_s=0.6"
    printed = isolated("ray.sh", *words.split())
    assert "stopped answering" in printed and set(results().host) == {"first", "second"}
    assert_as_on_one_card(words)


def test_a_ray_that_is_not_there_is_named():
    pytest.importorskip("ray")
    words = "python -m pipeline executor=ray executor.address=127.0.0.1:6379 2>&1; [ $? = 2 ]"
    assert "Ray cannot be reached" in isolated("loopback.sh", "sh", "-c", words)


@pytest.mark.slow
def test_ray_starts_by_itself():
    isolated("loopback.sh", "python", "-m", "pipeline", *(words := conv2d()).split(), "executor=ray")
    assert_as_on_one_card(words)


def test_shards_give_the_same_results():
    pytest.importorskip("submitit")
    words = conv2d()
    assert command(f"{words} {SLURM}")[0] == 0
    assert_as_on_one_card(words)


@pytest.mark.slow
def test_an_array_survives_preemption_and_is_not_submitted_twice():
    pytest.importorskip("submitit")
    words = f"{python_kernel(WAITS)} -m number=range(8) {OFFLINE} {SLURM}"
    Path("wait").touch()
    first = start(words)
    wait_for(lambda: len(finished()) >= 2)
    shards = [child for child in psutil.Process(first.pid).children() if child.status() != psutil.STATUS_ZOMBIE]
    try:
        first.kill()
        kept, second = finished(), start(words)
        assert "of them already done" in second.stdout.readline()
        shards[0].children()[0].send_signal(signal.SIGUSR2)  # what Slurm sends before it pre-empts
        wait_for(lambda: any("Requeued" in log.read_text() for log in Path("sweep/.slurm").glob("*.out")))
    finally:
        Path("wait").unlink()
    second.communicate()
    assert second.returncode == 0 and list(results().status) == ["ok"] * 8 and kept.items() <= finished().items()
    assert len(list(Path("sweep/.slurm").glob("*_submitted.pkl"))) == 3  # the probe and two shards


@pytest.mark.slow
def test_a_real_slurm_requeues_a_shard_and_is_joined_again():
    if not shutil.which("sbatch") or os.geteuid():
        pytest.skip("needs root, and Slurm's and munge's programs")
    words = f"{python_kernel(WAITS)} -m number=range(8) {OFFLINE} executor=slurm executor.shards=2 executor.cpus=1"
    printed = isolated("slurm.sh", *words.split())
    assert list(results().status) == ["ok"] * 8 and "of them already done" in printed and "Restarts=1" in printed
    assert len(list(Path("sweep/.slurm").glob("*_submitted.pkl"))) == 3
