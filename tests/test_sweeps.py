"""Whole sweeps, in real processes and with a real MLflow store."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import BRIEF, KERNELS, OFFLINE, ROOT, cli, command, results, tracked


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
            "source.cu.txt",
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
    done = cli(f"-m experiment={names} device=cpu timing=quick out=sweep tracking.uri=none")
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
    assert command(f"tile=64 {OFFLINE}")[0] == 1


@pytest.mark.slow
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
