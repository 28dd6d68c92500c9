"""Whole sweeps, in real processes and with a real MLflow store."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest
from support import BRIEF, KERNELS, ROOT, answers, cli, free_port, results, start, tracked, wait_for


def test_the_readmes_command():
    done = cli("kernel=tiled_gemm -m tile=16,32")
    assert done.returncode == 0, done.stdout
    (folder,) = Path("outputs").glob("2*")
    rows = results(folder)
    assert list(rows.tile) == [16, 32] and list(rows.status) == ["ok", "ok"]
    assert (rows.error < rows.tolerance).all() and (rows.tflops > 0).all()
    assert all(text in done.stdout for text in ("[2/2]", "TFLOP/s", "2 ok", str(folder), "python -m pipeline ui"))
    assert ("tell nothing of GPU speed" in done.stdout) == rows.emulated.all() == ("emulated" in rows.device[0])
    table = [line for line in done.stdout.splitlines() if line[:1].isdigit() and "tiled_gemm" in line]
    assert f"tile={rows.tile[rows.time_ms.idxmin()]}" in table[0]

    client, (parent,), children = tracked()
    assert parent.info.status == "FINISHED" and len(children) == 2
    for child in children:
        row = rows[rows.tile == int(child.data.params["tile"])].iloc[0]
        assert child.data.metrics["time_ms"] == pytest.approx(row.time_ms)
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        files = {artifact.path for artifact in client.list_artifacts(child.info.run_id)}
        assert files == {
            "result.json",
            "config.yaml",
            "source.cu",
            "sources.zip",
            "compile.log",
            "samples.csv",
            "nvml.csv",
        }
        if not row.emulated:
            assert {"gpu", "driver", "nvcc"} <= child.data.tags.keys()
            assert len(client.get_metric_history(child.info.run_id, "system/power_w")) > 5


def test_the_five_experiments_at_a_small_size():
    names = "int_gemm_trace,naive_vs_tiled,shared_tile,prk_dgemm,wide_softmax"
    done = cli(f"-m experiment={names} device=cpu timing=quick out=sweep")
    assert done.returncode == 0 and "runs at the small size" in done.stdout, done.stdout
    rows = results().query("status == 'ok'")
    assert len(rows) == 9
    assert rows.last_five.count() == 5 and rows.last_five.nunique() == 1
    assert rows.mflops.max() > 0 and 0 < rows.relative_l2.max() < 1e-6
    assert results().query("status != 'ok'").reason.str.contains("needs a GPU").all()


def test_each_failure_costs_one_trial(kind):
    modes = "bad_address,does_not_compile,aborts,hangs,fine"
    done = cli(f"kernel={KERNELS}/unruly.yaml -m mode={modes} device={kind} timeout=9 {BRIEF}")
    rows = results()
    assert done.returncode == 1 and list(rows.status) == ["crashed", "compile_error", "crashed", "timeout", "ok"]
    assert "unruly.cu" in rows.reason[1] and rows.time_ms.count() == 1
    assert "validate" in Path("sweep/trials", rows.trial[3], "nvml.csv").read_text()
    assert Counter(run.info.status for run in tracked()[2]) == {"FAILED": 4, "FINISHED": 1}


def test_a_sweep_in_which_nothing_ran_fails():
    assert cli(f"tile=64 {BRIEF}").returncode == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_stopped_sweep_leaves_no_process_and_continues(number):
    words = "-m size=16,24,40 tile=16,32,64 device=cpu out=sweep"
    sweep = start(words)
    wait_for(lambda: len(list(Path("sweep").glob("trials/*/result.json"))) >= 4)
    helpers = psutil.Process(sweep.pid).children(recursive=True)
    sweep.send_signal(number)
    sweep.communicate()
    assert sweep.returncode == (130 if number == signal.SIGINT else -number)
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in helpers), 10)
    finished = {path: path.stat().st_mtime_ns for path in Path("sweep").glob("trials/*/result.json")}

    done = cli(words)
    assert done.returncode == 0 and f"{len(finished)} of them already done" in done.stdout
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    assert Counter(results().status) == {"ok": 6, "skipped": 3}
    _, parents, children = tracked()
    assert [run.info.status for run in parents + children] == ["FINISHED"] * 10


def test_a_server_that_is_down_loses_nothing_and_is_filled_later():
    port = free_port()
    words = f"size=16 tracking.uri=http://127.0.0.1:{port} {BRIEF}"
    done = cli(words)
    assert done.returncode == 0 and "is not up to date" in done.stdout and len(results()) == 1

    assert cli(f"size=8 {BRIEF} out=local").returncode == 0
    server = start(f"ui --port {port}")
    try:
        assert f"http://127.0.0.1:{port}/#/experiments/1/runs" in server.stdout.readline()
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        assert "is not up to date" not in cli(words).stdout
        assert sorted(run.data.params["m"] for run in tracked(f"http://127.0.0.1:{port}")[2]) == ["16", "8"]
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            process.kill()
        server.communicate()


def test_a_wheel_runs_from_any_folder(tmp_path, monkeypatch):
    for name in ("pipeline", "conf", "kernels"):
        shutil.copytree(ROOT / name, Path("source", name))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site", "./source"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert [path.name for path in Path("site").iterdir() if path.suffix != ".dist-info"] == ["pipeline"]

    (awkward := tmp_path / "a b?c%20é").mkdir()
    monkeypatch.chdir(awkward)
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])])
    assert str(tmp_path / "site") in cli("figures=x.py:f", PYTHONPATH=path).stderr
    done = cli(f"experiment=wide_softmax device=cpu {BRIEF}", PYTHONPATH=path)
    assert done.returncode == 0 and "is not up to date" not in done.stdout, done.stdout
    assert Path("outputs/mlflow.db").exists() and list(Path("outputs/mlartifacts").glob("*/artifacts/result.json"))
