"""The examples of launchers and Python kernels."""

import pytest
from support import EXAMPLES, command, plan

GEMM = f"kernel={EXAMPLES}/gemm/gemm.yaml"
SORT = f"kernel={EXAMPLES}/cub_sort/sort.yaml"
TRITON = f"kernel={EXAMPLES}/triton_softmax/triton_softmax.yaml baseline=peers.py:softmax"


@pytest.mark.gpu
def test_a_users_gemm_against_cublas(gpu):
    _, *own = gpu.passes(f"{GEMM} tile=32,128 size=300x200x100 baseline=cublas_gemm")
    assert len(own) == 2 and all(outcome.metrics["vs_baseline"] > 0 for outcome in own)


def test_the_gemm_is_right_on_ragged_shapes(cpu):
    cpu.passes(f"{GEMM} tile=32 size=1,37x65x19")


def test_the_gemms_experiment_finds_its_files():
    trials = plan(f"experiment={EXAMPLES}/gemm/vs_cublas.yaml")
    assert [trial.plan.kernel for trial in trials] == ["cublas_gemm", "gemm"] * 4
    assert (trials[-1].plan.problem.name, trials[-1].plan.problem.size) == ("mlp down", "1024x768x3072")


@pytest.mark.gpu
def test_a_cub_launcher(gpu):
    gpu.passes(f"{SORT} dtype=fp32,int32 size=1,1000,1m")
    outcome = gpu.one(f"{SORT} size=1m kernel.let.scratch_bytes=16")
    assert outcome.status == "crashed" and "sort_keys failed: invalid argument" in outcome.reason, outcome


@pytest.mark.slow
@pytest.mark.nvcc
def test_the_cub_launcher_builds():
    code, printed = command(f"check {SORT}")
    assert code == 0, printed


@pytest.mark.gpu
def test_a_triton_kernel_against_pytorch(gpu):
    pytest.importorskip("triton")
    outcomes = gpu.passes(f"{TRITON} dtype=fp32,bf16 size=100x3000 block=512,4096")
    assert all("triton_version" in outcomes[own].notes for own in (1, 2, 4, 5))


def test_the_triton_kernels_baseline_is_right(cpu):
    pytest.importorskip("torch")
    peer, own = cpu.run(f"{TRITON} size=10x300")
    assert peer.status == "ok" and "needs a GPU" in own.reason
    assert [trial.plan.skip for trial in plan(TRITON)] == ["", ""]
