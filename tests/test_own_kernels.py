"""The examples, and what users' kernels need beyond them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES, ROOT, command, plan, saxpy

from pipeline.errors import UsageError

CONSTANT = """
__constant__ {declaration};
__global__ void saxpy(int n, float alpha, float* y) {{
  if (threadIdx.x < n) y[threadIdx.x] += alpha * table[threadIdx.x];
}}
"""
FROM_CONSTANT = {"constants": {"table": "x"}, "args": "int32(n), fp32(alpha), y"}


def spoiled(example, before, after):
    folder = Path(example).parent
    shutil.copytree(EXAMPLES / folder, folder)
    source = Path(example).with_suffix(".cu")
    assert before in source.read_text()
    source.write_text(source.read_text().replace(before, after))
    return f"kernel={example}"


@pytest.mark.parametrize(
    "words",
    [
        "saxpy/saxpy.yaml block=128,512",
        "reduction/sum.yaml dtype=fp32,int32 blocks_per_sm=1,16",
        "layer_norm/layer_norm.yaml dtype=fp32,fp16,bf16",
        "conv2d/conv2d.yaml staged=true,false tile_x=2 tile_y=3",
        "conv2d/conv2d.yaml radius=1 size=37x101",
    ],
)
def test_the_examples_pass_a_check_that_means_something(lab, words):
    outcomes = lab.passes(f"kernel={EXAMPLES}/{words}")
    assert not [flag for outcome in outcomes for flag in outcome.flags if "weakly" in flag]


@pytest.mark.parametrize(
    ("example", "before", "after", "output"),
    [
        ("reduction/sum.yaml", "threadIdx.x < Block / 32", "threadIdx.x < Block / 32 - 1", "total"),
        ("layer_norm/layer_norm.yaml", "rstd[blockIdx.x] = scale", "rstd[blockIdx.x] = scale * 1.001f", "rstd"),
        ("conv2d/conv2d.yaml", "weights[dy - i][dx]", "weights[dx][dy - i]", "blurred"),
    ],
)
def test_a_slip_in_an_example_is_caught(lab, example, before, after, output):
    outcome = lab.one(spoiled(example, before, after))
    assert outcome.status == "wrong" and f"of {output} are wrong" in outcome.reason


def test_the_worst_order_of_a_long_signed_sum_is_still_right(lab):
    words = spoiled(
        "reduction/sum.yaml", "i < n; i += gridDim.x * Block", "blockIdx.x + threadIdx.x == 0 && i < n; ++i"
    )
    lab.passes(f"{words} n=100000 seed=range(6) warmup=0 iterations=1")


def test_indices_come_from_the_users_generator(lab):
    Path("gather.py").write_text(
        "def indices(rng, shape, n):\n    return rng.integers(n, size=shape)\n"
        "def gather(x, where):\n    return x[where], where % 2\n"
    )
    source = """extern "C" __global__ void saxpy(const float* x, const int64_t* where, float* y, int8_t* odd) {
      y[threadIdx.x] = x[where[threadIdx.x]], odd[threadIdx.x] = where[threadIdx.x] % 2; }"""
    op = {"inputs": {"x": "T[n]", "where": "int64[256]"}, "outputs": {"y": "T[256]", "odd": "int8[256]"}}
    op |= {"generators": {"where": "gather.py:indices"}, "reference": "gather.py:gather"}
    lab.passes(saxpy(source, {"grid": 1, "args": "x, where, y, odd"}, op) + " n=1000 save_outputs=true")
    assert set(np.load(lab.folder / "odd.npy")) == {0, 1}


@pytest.mark.parametrize(
    ("declaration", "status", "reason"),
    [
        ("float table[200]", "ok", ""),
        ("float table[99]", "compile_error", "the constant table cannot hold x"),
        ("double table[200]", "compile_error", "the constant table cannot hold x"),
    ],
)
def test_constant_memory_is_filled_from_an_input(lab, declaration, status, reason):
    outcome = lab.one(saxpy(CONSTANT.format(declaration=declaration), FROM_CONSTANT) + " n=100")
    assert outcome.status == status and reason in outcome.reason


def test_only_an_input_can_be_a_constant():
    with pytest.raises(UsageError, match=r"saxpy\.yaml.*Name an input that is only read"):
        plan(saxpy(step={"constants": {"table": "y"}}))


def test_a_kernel_keeps_a_key_that_later_became_a_general_one():
    trials = plan(saxpy(params={"block": 32, "gpus": 1, "read": 4, "sanitize": False}) + " gpus=2,3 sanitize=true")
    assert [trial.plan.params for trial in trials] == [
        {"block": 32, "gpus": n, "read": 4, "sanitize": True} for n in (2, 3)
    ]
    assert not trials[0].tools


@pytest.mark.gpu
def test_a_new_gemm_is_compared_with_cublas(gpu):
    _, outcome = gpu.passes(f"kernel={ROOT}/benchmarks/gemm/gemm.yaml baseline=cublas_gemm")
    assert outcome.metrics["vs_baseline"] == pytest.approx(
        outcome.metrics["baseline_ms"] / outcome.metrics["time_ms"], 0.2
    )


@pytest.mark.nvcc
def test_check_lists_skips_and_resources_with_no_gpu():
    code, text = command(f"check kernel={EXAMPLES}/conv2d/conv2d.yaml,wgmma_gemm block_y=8,64 arch=sm_80")
    compiled, too_wide, hopper = (line for line in text.splitlines() if line.startswith(("conv2d", "wgmma")))
    registers, spills, shared = map(int, compiled.split()[-3:])
    assert code == 0 and 8 < registers < 255 and (spills, shared) == (0, 4 * 38 * 14)
    assert "requires 32 <= block_x * block_y <= 1024 (block_x=32, block_y=64)" in too_wide and "needs sm_90a" in hopper
    assert not list(Path().iterdir())


@pytest.mark.nvcc
def test_check_shows_the_users_own_file_and_line():
    words = spoiled("layer_norm/layer_norm.yaml", "block_sum(sum)", "block_sum(sum)")
    header = Path("layer_norm/block_sum.cuh")
    header.write_text(header.read_text().replace("float sum = 0;", "float sum = nought;"))
    code, text = command(f"check {words}")
    assert code == 1 and 'block_sum.cuh(10): error: identifier "nought" is undefined' in text
