"""`call` steps: Python functions on the arrays of NumPy, PyTorch or CuPy, and PyTorch baselines."""

import threading
from pathlib import Path

import numpy as np
import pytest
from doubling import doubling, flag_names, write
from support import OFFLINE, command, plan, results

from pipeline.code.identity import identity
from pipeline.errors import UsageError

RETURNS = {"call": "k.py:run", "arrays": "torch", "returns": "y"}


@pytest.fixture
def torch(kind):
    torch = pytest.importorskip("torch")
    if kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a PyTorch with CUDA")


def returning(expression, step=RETURNS, parameters="x", **keys):
    source = f"import torch\ndef run({parameters}):\n    return {expression}\n"
    return f"kernel={doubling(step, python=source, **keys)}"


@pytest.mark.usefixtures("torch")
def test_tensors_have_the_trials_dtype(lab):
    words = returning("x * 2", dtypes=["fp32", "fp64", "fp16", "bf16", "int32", "int8"])
    lab.passes(f"{words} dtype=fp32,fp64,fp16,bf16,int32,int8")
    lab.passes(returning("torch.mul(x, 2, out=y)", {"call": "k.py:run", "arrays": "torch", "args": "x, y"}, "x, y"))


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("x * 3", "elements of y are wrong"),
        ("(x * 2).double()", "gave y as float64, not float32"),
        ("(x * 2)[1:]", "the shape (1023,)"),
        ("None", "must return y"),
        ("x * 2, x", "must return y"),
        ("(x * 2).as_subclass(type('Lazy', (torch.Tensor,), {}))", "Return a plain tensor"),
        ("x.mul_(2)", "changed its input x"),
    ],
)
def test_what_is_returned_is_checked(lab, expression, reason):
    outcome = lab.one(returning(expression))
    assert outcome.status == "wrong" and reason in outcome.reason, outcome


@pytest.mark.usefixtures("torch")
def test_a_view_is_made_dense_and_several_outputs_come_in_order(lab):
    write("two.py", "def two(x):\n    return x.T, x.sum(1)\n")
    op = {"sizes": {"m": 8, "n": 12}, "inputs": {"x": "T[m, n]"}, "outputs": {"y": "T[n, m]", "s": "T[m]"}}
    lab.passes(returning("x.T, x.sum(1)", RETURNS | {"returns": "y, s"}, op=op | {"reference": "two.py:two"}))


@pytest.mark.usefixtures("torch")
def test_a_baseline_needs_no_yaml(lab):
    write("peers.py", "def product(a, b):\n    return a @ b\n\ndef either(a, b, layout):\n    return a @ b.T\n")
    peer, own = lab.passes("kernel=naive_gemm size=32 baseline=peers.py:product")
    assert (
        lab.trials[0].plan.kernel == "product" and own.metrics["vs_baseline"] > 0 and peer.metrics["vs_baseline"] == 1
    )
    assert "does not ask for it" in lab.run("size=32 layout=nt baseline=peers.py:product")[0].reason
    lab.passes("kernel=naive_gemm size=32 layout=nt baseline=peers.py:either")


def test_a_baseline_takes_parameters():
    trials = plan("kernel=naive_gemm baseline=tiled_gemm baseline.tile=8,32 tile=16")
    assert [(trial.plan.params["tile"], trial.baseline.params["tile"]) for trial in trials] == [
        (8, 8),
        (16, 8),
        (32, 32),
        (16, 32),
    ]
    for words, message in (("baseline.tile=8", "there is none"), ("baseline=tiled_gemm baseline.tiel=8", "'tile'")):
        with pytest.raises(UsageError, match=message):
            plan(words)


def test_what_cannot_run_is_a_skip(cpu):
    write(
        "k.py", "class OutOfResources(Exception): pass\ndef run(x, y):\n    raise OutOfResources('out of resource')\n"
    )
    step = {"call": "k.py:run", "args": "x, y"}
    outcome = cpu.one(f"kernel={doubling(step)}")
    assert (outcome.status, outcome.reason) == ("skipped", "out of resource")
    outcome = cpu.one(f"kernel={doubling(step, python='def run(x, y): import not_installed')}")
    assert outcome.status == "skipped" and "not_installed" in outcome.reason


def test_a_missing_nvidia_library_is_a_skip(cpu):
    pytest.importorskip("cuda.pathfinder")
    python = "import cuda.pathfinder as finder\ndef run(x, y): raise finder.DynamicLibNotFoundError('no libx.so')"
    outcome = cpu.one(f"kernel={doubling({'call': 'k.py:run', 'args': 'x, y'}, python=python)}")
    assert outcome.status == "skipped" and "no libx.so" in outcome.reason


def test_a_librarys_version_is_part_of_the_identity(monkeypatch):
    words = f"kernel={doubling({'call': 'k.py:run', 'args': 'x, y'}, python='import fast; run = fast.run')}"
    Path("k.py").write_text("import fast\nrun = fast.run\n")
    seen = set()
    for version in ("1.0", "1.1"):
        write(f"{version}/site-packages/fast/__init__.py", "")
        write(f"{version}/site-packages/fast-{version}.dist-info/METADATA", "")
        monkeypatch.syspath_prepend(f"{version}/site-packages")
        seen.add(identity(plan(words)[0]))
    assert len(seen) == 2


def test_dtypes_survive_the_trip_to_a_real_worker(kind):
    source = """
        import numpy as np
        def run(x, y, wanted, device):
            face = getattr(x, "__cuda_array_interface__", None) or x.__array_interface__
            assert np.dtype(face["typestr"]).name == wanted.replace("fp", "float"), face
            values = np.empty(x.shape, x.dtype)
            device.read(face["data"][0], values)
            device.write(getattr(y, "address", None) or y.ctypes.data, 2 * values)
    """
    kernel = doubling(
        {"call": "k.py:run", "args": "x, y, T, device"}, python=source, dtypes=["fp64", "fp32", "fp16", "int32"]
    )
    assert command(f"kernel={kernel} -m dtype=fp64,fp32,fp16,int32 save_outputs=true device={kind} {OFFLINE}")[0] == 0
    saved = [np.load(f"sweep/trials/{trial}/y.npy").dtype.name for trial in results().trial]
    assert saved == ["float64", "float32", "float16", "int32"]


@pytest.mark.gpu
def test_cupy(gpu):
    pytest.importorskip("cupy")
    gpu.passes(f"kernel={doubling(RETURNS | {'arrays': 'cupy'}, python='def run(x): return 2 * x')}")
    assert command(f"kernel=cupy_gemm -m dtype=fp32,fp64,int32 size=64 {OFFLINE}")[0] == 0


@pytest.mark.gpu
def test_work_on_a_stream_of_its_own_is_in_the_time(gpu):
    pytest.importorskip("torch")
    write(
        "peers.py",
        """
        import torch
        side = torch.cuda.Stream()
        def honest(a, b):
            return a @ b
        def elsewhere(a, b):
            with torch.cuda.stream(side):
                return a @ b
        """,
    )
    honest, _ = gpu.passes("kernel=register_gemm size=2048 baseline=peers.py:honest")
    elsewhere, _ = gpu.passes("kernel=register_gemm size=2048 baseline=peers.py:elsewhere")
    assert elsewhere.metrics["time_ms"] > 0.5 * honest.metrics["time_ms"]
    assert not flag_names(honest) - {"noisy"}


@pytest.mark.usefixtures("torch")
def test_work_on_a_thread_that_outlives_the_call_is_refused(lab):
    source = """
        import threading, torch
        def run(x, y):
            torch.mul(x, 2, out=y)
            threading.Timer(0.01, lambda: torch.mul(x, 2, out=y)).start()
    """
    step = {"call": "k.py:run", "arrays": "torch", "args": "x, y"}
    outcome = lab.one(f"kernel={doubling(step, python=source)}")
    threads = [thread for thread in threading.enumerate() if type(thread).__name__ == "Timer"]
    for thread in threads:
        thread.join()
    assert outcome.status == "wrong" and "Join its threads" in outcome.reason, outcome
