"""`run`, `tune` and `verify`, as scripts, notebooks and tests call them."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from doubling import KERNEL, LAUNCH, OP, doubling, write
from support import ENVIRONMENT, EXAMPLES, ROOT, command, python_kernel, wait_for

import pipeline
from pipeline import UsageError

QUIET = {"tracking": {"uri": "none"}, "warmup": 1, "iterations": 3, "device": "cpu"}


def script(text, name="script.py"):
    write(name, text)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, name], env=os.environ | ENVIRONMENT, **options)


def finishes(process):
    printed, _ = process.communicate(timeout=300)
    assert process.returncode == 0, printed
    return printed


@pytest.mark.parametrize("own", [None, "False"])
def test_the_first_calls_of_a_process_leave_its_environment_alone(monkeypatch, own):
    """Only a new process shows what an import sets."""
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    if own:
        monkeypatch.setenv("KMP_DUPLICATE_LIB_OK", own)
    text = """import os
before = dict(os.environ)
import pipeline
for call in pipeline.run, pipeline.tune:
    call(kernel="tiled_gemm", size=4, tile=[8, 16], device="cpu", warmup=1, iterations=3)
    assert os.environ == before, os.environ.items() ^ before.items()
"""
    finishes(script(text))


def test_lists_sweep_and_dicts_hold_dotted_keys(capfd):
    state = (
        Path.cwd(),
        dict(os.environ),
        list(sys.path),
        signal.getsignal(signal.SIGINT),
        logging.root.manager.disable,
    )
    baseline = {"kernel": "tiled_gemm", "tile": 8}
    frame = pipeline.run(kernel="tiled_gemm", tile=np.array([16, 64]), size=(3, 4, 5), baseline=baseline, **QUIET)
    assert list(zip(frame.tile, frame.status, strict=True)) == [(8, "ok"), (16, "ok"), (64, "skipped")]
    assert set(frame["size"]) == {"3x4x5"} and frame.vs_baseline[1] > 0
    assert frame.equals(pipeline.load_results(frame.attrs["folder"])) and frame.equals(pipeline.load_results("latest"))
    assert (
        "pipeline.run(kernel='tiled_gemm'"
        in json.loads(Path(frame.attrs["folder"], "sweep.json").read_text())["command"]
    )
    assert state == (
        Path.cwd(),
        dict(os.environ),
        sys.path,
        signal.getsignal(signal.SIGINT),
        logging.root.manager.disable,
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tiel": 8}, "Did you mean 'tile'"),
        ({"tile": []}, "0 values"),
        ({"tile": object()}, "cannot be"),
        ({"size": 8.5}, "not a size"),
        ({"inputs": {"z": np.ones(3)}}, "unknown input"),
        ({"inputs": {"a": np.ones((2, 3)), "b": np.ones((4, 5))}}, "do not fit"),
        ({"inputs": {"a": np.array(["text"])}}, "real number"),
        ({"inputs": {"a": [1.0, 2.0]}}, "Give an array"),
        ({"kernel": {"op": "gemm"}}, "dtypes"),
        ({"timing": {"precision": -1}}, "precision"),
    ],
)
def test_bad_usage_raises_and_leaves_no_folder(keywords, message):
    with pytest.raises(UsageError, match=message):
        pipeline.run(**QUIET | keywords)
    assert not list(Path().glob("outputs/*"))


def test_arrays_give_the_sizes_and_dtype_and_can_be_replayed():
    torch = pytest.importorskip("torch")
    a, b = torch.randn(6, 5).bfloat16().T, torch.randn(6, 7, requires_grad=True).bfloat16()
    frame = pipeline.run(kernel="naive_gemm", inputs={"a": a, "b": b}, save_outputs=True, out="sweep", **QUIET)
    assert (frame.dtype[0], frame["size"][0], frame.status[0]) == ("bf16", "5x7x6", "ok")
    np.testing.assert_allclose(np.load(f"sweep/trials/{frame.trial[0]}/c.npy"), (a @ b).float().detach(), atol=0.05)
    assert command("replay sweep out=again tracking.uri=none")[0] == 0


def test_callables_run_are_told_apart_and_are_never_stored():
    def kernel(factor):
        def scale(x, y):
            y[:] = factor * x

        op = OP | {"reference": lambda x: 2 * x}
        return {"op": op, "dtypes": ["fp32"], "steps": [{"call": scale, "args": "x, y"}]}

    keys = {"inputs": {"x": lambda rng, shape: rng.normal(size=shape)}, "figures": lambda n: {"half": n // 2}} | QUIET
    frame = pipeline.run(kernel=[kernel(2), kernel(3)], out="sweep", **keys)
    assert (list(frame.kernel), list(frame.status), frame.half[0]) == (["scale", "scale_2"], ["ok", "wrong"], 512)
    assert list(pipeline.run(kernel=kernel(3), out="sweep", **keys).status) == ["wrong"]
    assert not any(b"cloudpickle" in path.read_bytes() for path in Path("sweep").rglob("*") if path.is_file())
    code, printed = command(f"replay sweep/trials/{frame.trial[0]}")
    assert code == 2 and "never stored" in printed


def test_verify_raises_with_the_reason_and_keeps_nothing():
    right, wrong = doubling(folder="right"), doubling(cuda=KERNEL.replace("i < n", "i < n && i < 256"), folder="wrong")
    pipeline.verify(kernel=right, size=[1, 1000], device="cpu")
    with pytest.raises(AssertionError, match=r"1 of 2 trials failed:\n  k fp32 1000: wrong, 744 of 1,000"):
        pipeline.verify(kernel=wrong, size=[1, 1000], device="cpu")
    with pytest.raises(AssertionError, match=r"no trial ran:\n.*has no fp64"):
        pipeline.verify(kernel=right, dtype="fp64", device="cpu")
    assert [command(f"verify kernel={kernel} device=cpu")[0] for kernel in (right, wrong)] == [0, 1]
    assert not Path("outputs").exists()


def test_a_crash_costs_one_row_and_the_worker_serves_the_next_sweep():
    python_kernel("Path(f'pid{number}').write_text(str(os.getpid())); number or ctypes.string_at(0)")
    assert list(pipeline.run(kernel="host.yaml", number=[0, 1], **QUIET).status) == ["crashed", "ok"]
    assert list(pipeline.run(kernel="host.yaml", number=2, **QUIET).status) == ["ok"]
    first, second, third = (Path(f"pid{number}").read_text() for number in range(3))
    assert first != second == third


def test_an_interrupt_leaves_nothing_running():
    python_kernel("Path('began').touch(); time.sleep(30)")
    process = script(f"""
        import time, pipeline, psutil
        try:
            pipeline.run(kernel="host.yaml", **{QUIET})
        except KeyboardInterrupt:
            print("children:", len(psutil.Process().children(recursive=True)))
    """)
    wait_for(Path("began").exists)
    children = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    assert "children: 0" in finishes(process) and children


def test_a_process_that_is_forked_after_a_sweep_runs_its_own():
    process = script(f"""
        import multiprocessing, pipeline
        def sweep(tile):
            return pipeline.run(tile=tile, size=8, **{QUIET}).status[0]
        first = sweep(8)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(first, pool.apply_async(sweep, [16]).get(100), sweep(8))
    """)
    assert "ok ok ok" in finishes(process)


def test_inside_a_users_own_hydra_app():
    write("mine/config.yaml", "tile: 8\n")
    write("study.yaml", "# a comment\n---\ndefaults: [{override /kernel: naive_gemm}]\nsize: 4\n")
    finishes(
        script(f"""
        import hydra, pipeline
        from hydra.core.hydra_config import HydraConfig

        @hydra.main("mine", "config", version_base="1.3")
        def main(config):
            frame = pipeline.run(experiment="study.yaml", tile=config.tile, **{QUIET})
            assert (frame.kernel[0], frame.tile[0], frame.status[0]) == ("naive_gemm", 8, "ok")
            assert hydra.compose("config").tile == 8 and HydraConfig.get().job.name == "script"

        main()
        """)
    )


def test_the_short_form_builds_a_dict_with_a_yamls_keys():
    x, source = np.ones((4, 6), np.float32), "// __global__ void old()\n__global__ __launch_bounds__(64) void f() {}"
    keys = {"reference": "r.py:f", "args": "x", "grid": "rows", "block": [32, 64], "sizes": {"rows": 4}}
    built = pipeline.kernel(source, inputs={"x": x, "i": np.ones(4, np.int32)}, outputs={"y": x[0]}, **keys)
    assert (built["op"]["inputs"], built["op"]["outputs"]) == ({"x": "T[rows, 6]", "i": "int32[rows]"}, {"y": "T[6]"})
    assert built["params"] == {"block": {"default": 32, "values": [32, 64]}}
    assert built["steps"][0]["launch"].endswith("f.cu:f") and built["steps"][0].keys() == LAUNCH.keys()


def test_the_manuals_python_runs_as_a_script_with_no_guard():
    pytest.importorskip("torch")
    Path("examples").symlink_to(EXAMPLES)
    pages = [(ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/python.md")]
    readme, manual = (re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE) for page in pages)
    assert len(readme[0].splitlines()) <= 10
    finishes(script("".join(readme + manual)))


def test_the_notebook_runs_and_shows_its_progress(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("torch")
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=300)
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert "<progress" in shown and "1 of 1 trials, 1 failed" in shown and "silu block=" in shown
