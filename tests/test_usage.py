"""Bad input gets one clear message and exit code 2, before anything is written."""

from pathlib import Path

import pytest
import yaml
from support import cli, command

from pipeline.devices.discovery import driver_is_installed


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
        ("-m tile=range(1,5,0)", "a step other than 0"),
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
        ("executor=rey", "Did you mean 'ray'?"),
        ("executor=slurm executor.shard=2", "Did you mean 'shards'?"),
        ("executor=slurm tile=abc", "needs a value such as 8"),
        ("executor=ray gpus=0", "Leave it out"),
        ("gpus=1,1", "names a card twice"),
        ("sanitize=maybe", "neither true nor false"),
        ("check arch=sm_91", "Did you mean 'sm_90'?"),
        ("tune budget=soon", "Write it like 60s"),
        ("tune trials=0", "at least 1"),
        ("profile tile=8,16", "profile takes one trial"),
        ("replay nowhere", "no readable sweep.json"),
        ("export", "no latest sweep"),
        ("report nowhere", "no readable sweep.json"),
        ("sync", "no sweep under outputs/"),
        ("sync nowhere", "no readable sweep.json"),
        ("compare a b threshold=0.05", "Write it like 2.5%"),
        (f"compare {'a' * 32} latest", "there is no store"),
        ("ui", "Run a sweep here first"),
    ],
)
def test_bad_input(words, message):
    Path("broken.yaml").write_text("op: gemm\nsteps: [\n")
    code, printed = command(words)
    assert code == 2 and message in printed and printed.startswith("error: ") and printed.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["broken.yaml"]


def test_help_and_cfg():
    assert "wgmma_gemm" in command("--help")[1]
    for name in ("check", "tune", "profile", "replay", "export", "report", "compare", "ui", "sync", "doctor"):
        assert command(f"{name} --help")[1].startswith(f"usage: python -m pipeline {name}")
    config = yaml.safe_load(command("experiment=shared_tile --cfg job size=7")[1])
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
