"""The kernels that need tensor cores or clusters, and the libraries that they are compared with."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import ENVIRONMENT, ROOT

pytestmark = pytest.mark.gpu
SOFTMAXES = "kernel=warp_softmax,block_softmax,cluster_softmax,online_softmax"
RAGGED = "size=1,3x5x300,257x131x1099,200x136x520"


@pytest.fixture
def hopper(gpu):
    if gpu.device.target.capability != 90:
        pytest.skip("needs a Hopper GPU")
    return gpu


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "tf32", "int8", "fp8"])
def test_wgmma_gemm_at_any_size(hopper, dtype):
    hopper.passes(f"kernel=wgmma_gemm dtype={dtype} layout=nn,nt {RAGGED},5000x2x1,1x1x40000 seed=0,1")


@pytest.mark.parametrize("kernel", ["wgmma_gemm", "wgmma_gemm dtype=fp8", "limb_gemm", "split_gemm"])
@pytest.mark.parametrize("cluster", ["cluster_m=2", "cluster_n=2", "split=4"])
def test_every_tile_with_every_kind_of_cluster(hopper, kernel, cluster):
    size = "300x520x1100" if "split" in cluster else "2500x2056x300"  # several tiles for each block
    hopper.passes(f"kernel={kernel} {cluster} tile_m=64,128 tile_n=64,128,192,256 size={size}")


def test_warpgroups_that_drift_tiles_apart_still_end_cleanly(hopper):
    hopper.passes("kernel=wgmma_gemm size=8192x8192x256 tile_m=128 tile_n=64 cluster_n=2 stages=8 iterations=300")


@pytest.mark.parametrize("kernel", ["limb_gemm", "split_gemm", "dmma_gemm", "mma_gemm dtype=bf16,fp16"])
def test_the_other_products_at_any_size(hopper, kernel):
    hopper.passes(f"kernel={kernel} layout=nn,nt {RAGGED} seed=0,1")


def test_accumulating_on_tensor_cores(hopper):
    hopper.passes(f"kernel=dmma_gemm,mma_gemm accumulate=true {RAGGED},2500x1100x70")


def test_limb_gemm_for_every_pair_of_value_ranges(hopper):
    ranges = "zeros,uniform(-128,128),uniform(0,256),uniform(-40000,40000),uniform,constant(-2147483648)"
    hopper.passes(f"kernel=limb_gemm size=130x72x200 inputs.a={ranges} inputs.b={ranges}")


@pytest.mark.parametrize("k", [64, 4096, 16384])
@pytest.mark.parametrize("data", ["signed", "positive", "scaled"])
def test_split_gemm_errs_at_most_twice_as_much_as_cublas(hopper, data, k):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(0 if data == "positive" else -1, 1, shape) for shape in ((1024, k), (k, 1024)))
    scales = [np.logspace(-15, 15, 1024) if data == "scaled" else np.ones(1024) for _ in range(2)]
    a, b = (a * scales[0][:, None]).astype(np.float32), (b * scales[1]).astype(np.float32)
    np.save("a.npy", a)
    np.save("b.npy", b)
    exact, errors = a.astype(float) @ b.astype(float) / np.outer(*scales), []
    for kernel in ("split_gemm", "cublas_gemm"):
        hopper.passes(f"kernel={kernel} inputs.a=a.npy inputs.b=b.npy save_outputs=true")
        found = np.load(hopper.folder / "c.npy") / np.outer(*scales)
        errors.append((abs(found - exact) / (abs(exact) + np.sqrt(np.mean(exact**2)))).max())
    print(f"{data} k={k}: split_gemm {errors[0]:.2g}, cuBLAS {errors[1]:.2g}")
    assert errors[0] <= 2 * errors[1]


def test_split_k_gives_the_same_bits_on_every_run(hopper):
    hopper.passes("kernel=wgmma_gemm dtype=tf32 layout=nt size=100x200x9000 split=8")
    harness, outputs = hopper.harness(hopper.trials[0].plan), set()
    for _ in range(30):
        harness.poison()
        harness.run()
        outputs.add(harness.read("c").tobytes())
    assert len(outputs) == 1


def test_cluster_softmax(hopper):
    hopper.passes("kernel=cluster_softmax dtype=fp32,fp16,bf16 size=1,70x50257,5x262144 seed=0,1")
    hopper.passes("kernel=cluster_softmax size=9x3,7x1001 cluster=2,16")


def test_cublas_passes_and_records_its_math_mode(hopper):
    outcomes = hopper.passes(
        "kernel=cublas_gemm dtype=tf32,fp32,fp64,fp16,bf16,int8,fp8 layout=nt size=512,64x64x16384 seed=0,1,2"
    )
    assert outcomes[0].notes["math_mode"] == "COMPUTE_32F_FAST_TF32"
    hopper.passes("kernel=cublas_gemm dtype=fp32,fp64,bf16 accumulate=true size=1,257x131x1099")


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
        ("memcheck", "kernel=limb_gemm,split_gemm,mma_gemm,dmma_gemm,register_gemm layout=nn,nt size=257x131x1099"),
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
