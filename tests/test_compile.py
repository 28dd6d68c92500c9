"""What nvcc makes of the built-in kernels and of users' mistakes. No GPU is needed."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import H100, command, plan, saxpy

from pipeline.compilers.build import build
from pipeline.compilers.cubin import Cubin
from pipeline.errors import CompileError

pytestmark = pytest.mark.nvcc
TARGETS = {80: 166912, 120: 101376}  # test_toolkits.py has the others
PORTABLE = [
    "kernel=naive_gemm,tiled_gemm,mma_gemm dtype=bf16 size=4096",
    "kernel=register_gemm,dmma_gemm size=4096",
    "kernel=naive_softmax,warp_softmax,block_softmax,online_softmax size=64x1001",
]
STREAM_K = "size=4096x4096x8192,4097x4099x8192 cluster_m=2 cluster_n=2 stream_k=true"
HOPPER = [
    "kernel=wgmma_gemm dtype=bf16,fp16,tf32,int8,fp8 layout=nt size=4096",
    "kernel=wgmma_gemm size=4097x4095x4099,1024,128x128x8192,1536",
    "kernel=wgmma_gemm layout=nt size=1x4096x4096,16x2112x7168,320x7168x2048",
    "kernel=wgmma_gemm size=4097x4099x8192 accumulate=true swap=true tile_m=128 tile_n=256",
    "kernel=limb_gemm,split_gemm,modular_gemm size=4096",
    "kernel=limb_gemm size=384x14784x8192 tile_n=112 stream_k=false",
    "kernel=wgmma_gemm size=2000x9000x2048 dtype=int8 layout=nt tile_m=192 tile_n=96,112 stream_k=false",
    "kernel=wgmma_gemm size=2000x9000x2048 dtype=tf32 layout=nt tile_m=256 tile_n=64 stream_k=false",
    "kernel=split_gemm size=8192 tile_m=128 tile_n=120,128",
    "kernel=split_gemm size=8000 tile_m=192 tile_n=72 cluster_m=1 cluster_n=2",
    f"kernel=wgmma_gemm dtype=tf32 layout=nt tile_m=128 tile_n=240 {STREAM_K}",
    f"kernel=wgmma_gemm layout=nt accumulate=true tile_m=192 tile_n=152 {STREAM_K}",
    f"kernel=limb_gemm tile_m=128 tile_n=128 {STREAM_K}",
    "kernel=cluster_softmax dtype=fp32,bf16 size=2048x50257",
    "kernel=register_gemm,mma_gemm,dmma_gemm layout=nt accumulate=true size=4097,257",
]


def compiled(words, target=H100):
    trials = plan(words, target)
    assert not [trial.plan.skip for trial in trials if trial.plan.skip]
    return [Cubin(build(unit)) for trial in trials for unit in trial.plan.units]


def assert_clean(cubins):
    assert cubins
    for cubin in cubins:
        resources = cubin.resources
        assert resources["registers"] > 0 and resources["spill_bytes"] == 0, cubin.log
        assert "warning" not in cubin.log and "Performance Loss" not in cubin.log, cubin.log


@pytest.mark.parametrize("capability", TARGETS)
@pytest.mark.parametrize("words", PORTABLE)
@pytest.mark.slow
def test_portable_kernels_compile_without_spills(words, capability):
    assert_clean(compiled(words, replace(H100, capability=capability, max_shared=TARGETS[capability])))


@pytest.mark.parametrize("words", HOPPER)
def test_hopper_kernels_compile_without_spills(words):
    assert_clean(compiled(words))


def test_the_entry_is_the_instance_that_the_yaml_names():
    source = """#include <cuda_fp16.h>
#include <mma.h>
template <int Width> __global__ void saxpy(int n, float alpha, const float* x, float* y) { y[0] = T(N * Width); }
template __global__ void saxpy<3>(int, float, const float*, float*);
extern "C" __global__ void other() {}
"""
    (cubin,) = compiled(saxpy(source, step={"template": "7", "defines": {"T": "T", "N": 64}}))
    assert cubin.entry.startswith("_Z5saxpyILi7E")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"launch": "saxpy.cu:saxpi"}, '"saxpi" is undefined'),
        ({"args": "fp32(alpha), int32(n), x, y"}, "parameter 1 of saxpy does not match args"),
        ({"args": "int64(n), fp32(alpha), x, y"}, "parameter 1 of saxpy does not match args"),
        ({"args": "int32(n), fp32(alpha), x"}, "saxpy does not take 3 args"),
    ],
)
def test_a_launch_that_does_not_match_the_source(step, message):
    with pytest.raises(CompileError) as error:
        compiled(saxpy(step=step))
    assert message in error.value.summary


def test_an_error_points_at_the_users_own_file_and_line():
    Path("twice.cuh").write_text("#pragma once\nstruct Once {};\n")
    with pytest.raises(CompileError) as error:
        compiled(saxpy('#include "twice.cuh"\n#include "twice.cuh"\n\nint broken = missing;\n'))
    assert error.value.summary.startswith("saxpy.cu(4): error")


def test_what_ptxas_says_will_cost_speed_is_passed_on():
    wgmma = '"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"'
    source = f"""__global__ void saxpy(int n, float alpha, const float* x, float* y) {{
      float a = x[0], b = x[1], c = x[2], d = x[3];
      asm volatile("wgmma.fence.sync.aligned;");
      for (long i = 0; i < n; ++i) {{
        asm volatile({wgmma} : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(i));
        a *= alpha;
      }}
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
      y[0] = a + b + c + d;
    }}"""
    code, text = command(f"check {saxpy(source, arch='sm_90a')}")
    assert code == 0 and "compiler's note: wgmma.mma_async instructions are serialized" in text, text
