"""The kernels that choose another, and the cost models that they choose by."""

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
    assert not {each.ran for each in found} & {"", None, "split_gemm"}


def test_clusters_fit_the_card():
    for arch, cluster in (("sm_90", 16), ("sm_120", 8)):
        assert plans("kernel=cluster_softmax size=512x131072", arch)[0].params["cluster"] == cluster
    assert "cluster=16" in plans("kernel=cluster_softmax cluster=16", "sm_120")[0].skip


def test_the_chosen_kernels_are_right(lab):
    lab.passes("kernel=auto_gemm dtype=fp32,bf16,tf32,int8 size=33x17x65")
    lab.passes("kernel=auto_softmax size=70x10,3x5001")
