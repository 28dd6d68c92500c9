"""The kernels that choose another."""

import math

import pytest
from support import plan

from pipeline.devices.architectures import nominal_target

ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]


def plans(words, arch):
    return [trial.plan for trial in plan(words, nominal_target(arch))]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_card_has_a_kernel_for_every_problem(arch):
    products = "dtype=fp32,fp64,tf32,fp16,bf16,int32,int8,fp8 accumulate=false,true size=1,257x131x1099,4096"
    found = plans(f"kernel=auto_gemm {products}", arch)
    found += plans("kernel=auto_softmax dtype=fp32,bf16 size=1,100000x10,999x333,4096x4097,512x262144,2x9000001", arch)
    assert [each.skip for each in found if each.skip] == []
    assert not {each.ran for each in found} & {"", None}


@pytest.mark.parametrize(
    ("arch", "words", "ran"),
    [
        ("sm_90", "dtype=fp32 size=4096x4096x16", "register_gemm"),  # halves would err more than so short a sum
        ("sm_90", "dtype=bf16 size=4096", "wgmma_gemm"),
        ("sm_90", "dtype=bf16 size=4096 accumulate=true", "wgmma_gemm"),
        ("sm_90", "dtype=fp64 size=16384", "modular_gemm"),
        ("sm_90", "dtype=fp64 size=4096x4096x64", "dmma_gemm"),
        ("sm_90", "dtype=fp32 size=8192", "split_gemm"),
        ("sm_90", "dtype=int32 size=8192", "limb_gemm"),
        ("sm_90", "dtype=bf16 size=3000000000x8x8", "mma_gemm"),  # beyond TMA's coordinates
        ("sm_80", "dtype=fp32 size=4096", "tf32_gemm"),
        ("sm_80", "dtype=fp64 size=4096", "dmma_gemm"),
        ("sm_89", "dtype=fp32 size=4096", "register_gemm"),
        ("sm_89", "dtype=fp64 size=4096", "register_gemm"),
        ("sm_120", "dtype=bf16 size=4096", "mma_gemm"),
    ],
)
def test_the_choice_follows_the_card(arch, words, ran):
    assert plans(f"kernel=auto_gemm {words}", arch)[0].ran == ran


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_deep_and_narrow_product_fills_the_card(arch):
    for found in plans("kernel=auto_gemm dtype=fp32,fp64 size=64x64x100000", arch):
        assert math.prod(found.steps[0].grid) >= 0.7 * nominal_target(arch).sms


def test_split_gemm_is_chosen_with_its_guard_on():
    assert plans("kernel=auto_gemm dtype=fp32 size=4096", "sm_90")[0].ran_params["guard"] is True


def test_clusters_fit_the_card():
    for arch, cluster in (("sm_90", 16), ("sm_120", 8)):
        assert plans("kernel=cluster_softmax size=512x131072", arch)[0].params["cluster"] == cluster
    assert "cluster=16" in plans("kernel=cluster_softmax cluster=16", "sm_120")[0].skip


def test_the_chosen_kernels_are_right(lab):
    lab.passes("kernel=auto_gemm dtype=fp32,bf16,int8 size=33x17x65")
    lab.passes("kernel=auto_softmax size=70x10,3x5001")
