"""The kernels that need tensor cores or clusters, and the libraries that they are compared with."""

import os
import subprocess
import sys

import pytest
from support import ENVIRONMENT, ROOT

pytestmark = pytest.mark.gpu
SOFTMAXES = "kernel=warp_softmax,block_softmax,cluster_softmax,online_softmax"
RAGGED = "size=1,3x5x300,257x131x1099,200x136x520"


@pytest.fixture
def ampere(gpu):
    if gpu.device.target.capability < 80:
        pytest.skip("needs sm_80 or later")
    return gpu


@pytest.mark.parametrize("kernel", ["dmma_gemm", "mma_gemm dtype=bf16,fp16"])
def test_the_portable_tensor_core_products_at_any_size(ampere, kernel):
    ampere.passes(f"kernel={kernel} layout=nn,nt {RAGGED} seed=0,1")


def test_accumulating_on_tensor_cores(ampere):
    ampere.passes(f"kernel=dmma_gemm,mma_gemm accumulate=true {RAGGED},2500x1100x70")


def test_cluster_softmax(hopper):
    hopper.passes("kernel=cluster_softmax dtype=fp32,fp16,bf16 size=1,70x50257,5x262144 seed=0,1")
    hopper.passes("kernel=cluster_softmax size=9x3,7x1001 cluster=2,16")


def test_cublas_passes_and_records_its_math_mode(ampere):
    dtypes = "tf32,fp32,fp64,fp16,bf16,int8" + (",fp8" if ampere.device.target.capability >= 89 else "")
    outcomes = ampere.passes(f"kernel=cublas_gemm dtype={dtypes} layout=nt size=512,64x64x16384 seed=0,1,2")
    assert outcomes[0].notes["math_mode"] == "COMPUTE_32F_FAST_TF32"
    ampere.passes("kernel=cublas_gemm dtype=fp32,fp64,bf16 accumulate=true size=1,257x131x1099")


def test_cublas_emulates_on_request_and_records_what_overrules_it(ampere, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    native, emulated = ampere.run("kernel=cublas_gemm dtype=fp64 size=512 math=native,emulated")
    assert native.notes["NVIDIA_TF32_OVERRIDE"] == "0" and native.notes["math_mode"] == "COMPUTE_64F"
    assert emulated.status == "skipped" or emulated.notes["math_mode"] == "COMPUTE_64F_EMULATED_FIXEDPOINT"
    assert not emulated.failed, emulated.reason


def test_the_optional_baselines(gpu):
    pytest.importorskip("cupy")
    pytest.importorskip("torch")
    gpu.passes("kernel=cupy_gemm layout=nn,nt size=65x33x17")
    gpu.passes("kernel=torch_softmax dtype=fp32,fp16,bf16 size=9x1001 baseline=device_copy")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "words"),
    [
        ("memcheck", "kernel=wgmma_gemm dtype=bf16,fp8,tf32 size=257x131x1099,1300x2056x72"),
        ("memcheck", "kernel=wgmma_gemm size=301x520x1099 tile_n=72 swap=false,true split=1,3 stream_k=false,true"),
        ("memcheck", "kernel=wgmma_gemm,limb_gemm layout=nt size=1001x1099x331 tile_m=64 tile_n=80 stream_k=true"),
        (
            "memcheck",
            "kernel=wgmma_gemm layout=nn,nt size=1349x1400x1100 tile_m=128 tile_n=192 cluster_m=2 cluster_n=1",
        ),
        ("memcheck", "kernel=wgmma_gemm size=3x1001x1096 layout=nt accumulate=false,true"),
        ("memcheck", "kernel=modular_gemm,split_gemm layout=nn,nt size=901x803x331 accumulate=true"),
        ("memcheck", "kernel=modular_gemm,split_gemm size=901x803x331 inputs.a=gemm/workloads.py:wide_range"),
        (
            "racecheck",
            "kernel=modular_gemm,split_gemm size=257x131x250 cluster_m=1 inputs.a=gemm/workloads.py:wide_range",
        ),
        ("memcheck", "kernel=limb_gemm,split_gemm,mma_gemm,dmma_gemm,register_gemm layout=nn,nt size=257x131x1099"),
        *(
            (tool, words)
            for tool in ("memcheck", "racecheck")
            for words in (
                "kernel=modular_gemm strassen=false,true size=257x131x600 accumulate=true",
                "kernel=register_gemm,mma_gemm,dmma_gemm,tf32_gemm,tf32_wgmma_gemm size=70x67x333 groups=2 split=3",
                "kernel=tiled_softmax dtype=bf16 size=1001x10,23x333,5x4097",
            )
        ),
        ("memcheck", f"{SOFTMAXES} dtype=fp32,bf16 size=7x131,3x130001"),
        ("racecheck", f"{SOFTMAXES} dtype=fp32,bf16 size=7x131,3x130001"),
    ],
)
def test_clean_under_compute_sanitizer(hopper, tool, words):
    script = f"""
from pathlib import Path
from support import Lab
from pipeline.devices.cuda import CudaDevice
print(*(outcome.status for outcome in Lab(CudaDevice(), Path()).run({words!r}, "warmup=0 iterations=1")))
"""
    # cuda-bindings probes for driver functions that may not exist, which would count as errors.
    options = ["--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no"]
    command = ["compute-sanitizer", *options, sys.executable, "-c", script]
    path = os.pathsep.join([str(ROOT / "tests"), ENVIRONMENT["PYTHONPATH"]])
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    (statuses,) = (line for line in done.stdout.splitlines() if not line.startswith("="))
    assert set(statuses.split()) - {"skipped"} == {"ok"}, done.stdout
