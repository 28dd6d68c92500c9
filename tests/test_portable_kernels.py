"""The built-in kernels that any card, and the CPU device, can run."""

import numpy as np
import pytest
from support import plan

from pipeline.trial.validation import Validator

RAGGED = "size=1,33x17x65,5x130x3"


@pytest.mark.parametrize("kernel", ["naive_gemm", "tiled_gemm", "numpy_gemm"])
def test_textbook_products(lab, kernel):
    lab.passes(f"kernel={kernel} dtype=fp64,fp32,fp16,bf16,int32 {RAGGED} seed=0,1")
    lab.passes(f"kernel={kernel} dtype=bf16,int32 layout=nt accumulate=true {RAGGED}")


@pytest.mark.parametrize(
    "options", ["dtype=fp32,fp64,int32", "layout=nt accumulate=true", "tile_m=128 tile_n=256 thread_n=16"]
)
def test_register_gemm(lab, options):
    lab.passes(f"kernel=register_gemm {options} size=1,130x260x36,67x131x21 seed=0,1")


@pytest.mark.parametrize("kernel", ["naive_softmax", "warp_softmax", "block_softmax", "online_softmax"])
def test_softmaxes(lab, kernel):
    lab.passes(f"kernel={kernel} dtype=fp32,bf16 size=1,9x3,7x131,5x1024 seed=0,1")
    lab.passes(f"kernel={kernel} dtype=fp16 size=6x1000")


def test_rows_too_long_for_shared_memory(lab):
    lab.passes("kernel=online_softmax size=3x130001 dtype=fp32,fp16")
    assert "shared memory" in lab.one("kernel=block_softmax size=3x130001").reason


def test_saved_outputs_are_the_product_of_the_files(lab):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(5, 7)), rng.normal(size=(7, 3))
    np.save("a.npy", a)
    np.savetxt("b.csv", b, delimiter=",")
    lab.passes("kernel=tiled_gemm dtype=fp64 inputs.a=a.npy inputs.b=b.csv save_outputs=true")
    np.testing.assert_allclose(np.load(lab.folder / "c.npy"), a @ b, rtol=1e-12)


@pytest.mark.gpu
def test_millions_of_rows(gpu):
    gpu.passes("kernel=naive_gemm,tiled_gemm,register_gemm size=3000001x3x5,3x3000001x5")
    gpu.passes("kernel=naive_softmax,warp_softmax,block_softmax,online_softmax size=3000001x5")


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "kernel=naive_gemm,tiled_gemm size=46400x46400x8",
        "kernel=naive_gemm,tiled_gemm size=2100000x8x1024",
        "kernel=naive_softmax,block_softmax size=2100000x1024",
    ],
)
def test_beyond_two_billion_elements(gpu, words):
    """One validation each, because a whole trial at this size takes minutes."""
    plans = [trial.plan for trial in plan(f"{words} dtype=bf16", gpu.device.target)]
    case = gpu.cases.get(plans[0].problem, plans[0].problem.sources)
    for each in plans:
        validator = Validator(gpu.harness(each), gpu.folder, print)
        validator.check(case)
        assert max(array.count for array in each.arrays.values()) > 2**31
        assert 0 < validator.metrics["error"] < validator.metrics["tolerance"]
