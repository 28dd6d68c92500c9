"""The built-in kernels that any card, and the CPU device, can run."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT, plan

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
    lab.passes(f"kernel=register_gemm {options} groups=1 split=1 size=1,130x260x36,67x131x21 seed=0,1")


def test_register_gemm_with_k_split_among_groups_and_blocks(lab):
    lab.passes("kernel=register_gemm size=33x70x133 tile_m=32 tile_n=64 groups=4 split=1,3 accumulate=true")
    lab.passes("kernel=register_gemm size=34x36x20 dtype=int32 layout=nt groups=1 split=20")  # most parts are empty


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("kernel=register_gemm thread_n=5", "thread_n must be one of 4, 8, 16, not 5"),
        ("kernel=register_gemm tile_m=256 tile_n=256", "would spill"),
        ("kernel=mma_gemm tile_m=16 warp_m=64", "exceeds the tile"),
        ("kernel=mma_gemm split=0", "split must be from 1"),
        ("kernel=dmma_gemm tile_m=128 tile_n=128 stages=9", "bytes of shared memory"),
        ("kernel=tf32_wgmma_gemm stages=2", "stages must be at least 3"),
        ("kernel=tf32_wgmma_gemm tile_m=0", "tile_m must be one of"),
    ],
)
def test_an_illegal_tiling_is_skipped_with_its_cause(words, reason):
    assert reason in plan(words)[0].plan.skip


@pytest.mark.parametrize(
    "words",
    [
        "kernel=register_gemm tile_m=64,128 tile_n=128,256 tile_k=8,16 thread_n=16 stages=2,4",
        "kernel=register_gemm dtype=fp32,fp64 layout=nn,nt tile_m=64,256 tile_n=64 thread_n=8",
        "kernel=mma_gemm tile_m=64,128,256 tile_n=64,128 tile_k=32,64 stages=2,4",
        "kernel=dmma_gemm tile_m=64,128 tile_n=64,128 tile_k=16,32 warp_m=64 stages=2,3",
    ],
)
def test_given_parameters_are_kept_and_the_rest_made_to_fit(words):
    for trial in plan(f"{words} size=100x101x4099,4096"):
        assert not trial.plan.skip
        for name, values in (word.split("=") for word in words.split()):
            assert name not in trial.plan.params or str(trial.plan.params[name]) in values.split(",")


def test_a_copy_of_a_built_in_may_add_a_parameter_of_its_own():
    original = (ROOT / "conf" / "kernel" / "dmma_gemm.yaml").read_text()
    Path("mine.yaml").write_text(original.replace("params:\n", "params:\n  variant: {default: 0}\n"))
    mine, built_in = (plan(words)[0].plan for words in ("kernel=mine.yaml variant=1", "kernel=dmma_gemm"))
    assert mine.params == built_in.params | {"variant": 1}


def test_tiled_softmax_wherever_a_tile_begins_and_ends(lab):
    lab.passes("kernel=tiled_softmax dtype=bf16 size=1,1001x3,23x131,5x2049")
    lab.passes("kernel=tiled_softmax size=1x3,2x3,7x3 lanes=64")  # several tiles inside one pack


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
