"""Bad input gets one clear message and exit code 2, before anything is written."""

import signal
from pathlib import Path

import pytest
import yaml
from support import cli

from pipeline.cli.main import main
from pipeline.devices.discovery import driver_is_installed


@pytest.fixture(autouse=True)
def restore_signals():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("kernel=tiled_gem", "Did you mean 'tiled_gemm'?"),
        ("experiment=wide_softmx", "Did you mean 'wide_softmax'?"),
        ("tlie=16", "unknown key 'tlie'. Did you mean 'tile'?"),
        ("kernel=cublas_gemm tile=16", "unknown key 'tile'"),
        ("timing.precison=1", "Did you mean 'precision'?"),
        ("dtype=fp23", "unknown dtype 'fp23'. Did you mean"),
        ("size=0", "Give a whole number from 1"),
        ("size=-4", "Give a whole number from 1"),
        ("size=1e30", "Give a whole number from 1"),
        ("size=1e9", "Give a smaller size"),
        ("size=big", "Write it like 4096"),
        ("size=4x4", "Give one, or MXNXK"),
        ("size=4,096", "write size=4096"),
        ("-m m=4,096", "write m=4096"),
        ("tile=16,32", "Add -m"),
        ("tile=abc", "needs a value such as 8"),
        ("tile=1.5", "needs a whole number"),
        ("tile=", "has no value"),
        ("-m tile=16, 32", "cannot read 'tile=16,'"),
        ("-m tile=range(1,5,0)", "must not be zero"),
        ("-m kernel=glob(nothing*)", "has no values"),
        ("-m tile=range(1,2000) m=range(1,2000)", "the limit is 1,000,000"),
        ("-m device=cpu,auto", "device cannot be swept"),
        ("layout=tn", "unknown layout 'tn'"),
        ("experiment=prk_dgemm iterations=0", "iterations: Input should be greater than 0"),
        ("kernel=missing.yaml", "cannot read"),
        ("kernel=broken.yaml", "broken.yaml is not valid YAML"),
        ("inputs.a=missing.npy", "cannot read missing.npy"),
        ("inputs.z=ones", "unknown input 'z'"),
        ("inputs.c=ones", "no trial reads inputs.c"),
        ("inputs.a=unifrom", "Did you mean 'uniform'?"),
        ("dtype=int32 inputs.a=uniform(0,1e12)", "int32 cannot hold"),
        ("baseline=naive_softmax", "same inputs and outputs"),
        ("tracking.uri=./mlruns", "Write sqlite:///"),
        ("out=.", "holds other files"),
        ("--nonsense", "unrecognized arguments"),
        ("docter", "Did you mean 'doctor'?"),
        ("ui", "Run a sweep here first"),
    ],
)
def test_bad_input(capfd, words, message):
    Path("broken.yaml").write_text("op: gemm\nsteps: [\n")
    assert main(words.split()) == 2
    printed = capfd.readouterr()
    assert message in printed.err and printed.err.count("\n") == 1 and not printed.out
    assert [path.name for path in Path().iterdir()] == ["broken.yaml"]


def test_help_and_cfg(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert "wgmma_gemm" in capsys.readouterr().out
    assert main(["experiment=shared_tile", "--cfg", "job", "size=7"]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["size"], config["dtype"], config["kernel"]["op"]) == (7, "fp64", "gemm")


def test_a_broken_driver_is_an_error_and_never_the_cpu(tmp_path, monkeypatch):
    if not driver_is_installed():
        (tmp_path / "nvidia-smi").touch(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    done = cli("", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 2 and "device=cpu" in done.stderr


def test_doctor_names_what_is_there_and_the_remedy_for_what_is_not():
    done = cli("doctor")
    lines = {line[9:24].strip(): line for line in done.stdout.splitlines()}
    assert done.returncode == 0 and {"driver", "GPU", "nvcc", "PyCUDA", "NVML", "tracking store"} <= lines.keys()
    assert lines["GPU"].startswith("found" if driver_is_installed() else "missing")
    done = cli("doctor", PATH="", CXX="", CUDA_HOME="/nonexistent")
    assert done.returncode == 1 and "Install the CUDA toolkit" in done.stdout
