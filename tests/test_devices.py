from pathlib import Path

import numpy as np
import pytest
from support import KERNELS, SAXPY, plan, saxpy

from pipeline.compilers.build import build
from pipeline.system.cache import cached


def test_dynamic_shared_memory_up_to_the_limit(lab):
    kib = lab.device.target.max_shared // 1024
    small, large, excessive = lab.run(f"kernel={KERNELS}/row_sum.yaml kib=48,{min(100, kib - 1)},300")
    assert (small.status, large.status, excessive.status) == ("ok", "ok", "skipped")
    assert f"the limit is {lab.device.target.max_shared}" in excessive.reason


def test_a_problem_too_large_for_memory_is_skipped_at_once(lab):
    large, small = lab.run("size=400000,16")
    assert large.status == "skipped" and "needs 1,920,000,393,216 bytes" in large.reason and "are free" in large.reason
    assert small.status == "ok"


@pytest.mark.parametrize("linkage", ["", 'extern "C" '])
def test_a_users_in_place_kernel(lab, linkage):
    lab.passes(f"{saxpy(linkage + (SAXPY / 'saxpy.cu').read_text())} size=1000 alpha=-3 block=64,256")


def test_an_in_place_overrun_is_seen(lab):
    source = (SAXPY / "saxpy.cu").read_text().replace("if (i < n) ", "")
    assert "past the end of y" in lab.one(f"{saxpy(source)} size=1000").reason


def test_a_reference_that_fails_is_an_error_and_not_a_verdict(cpu):
    words = saxpy()
    Path("saxpy.py").write_text("def saxpy(a, x, y):\n    return a * x + y\n")
    outcome = cpu.one(f"{words} size=64")
    assert outcome.status == "error" and "asks for 'a'" in outcome.reason


def test_votes_and_partial_warps_on_either_device(lab):
    source = """__global__ void saxpy(int n, float alpha, const float* x, float* y) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
      const unsigned active = __ballot_sync(~0u, i < n);
      if (i >= n) return;
      const float there_and_back = __shfl_xor_sync(active, __shfl_xor_sync(active, x[i], 1), 1);
      const int count = __shfl_sync(active, lane + 1, __popc(active) - 1);
      if (count == min(32, n - (i - lane)) && __all_sync(active, 1)) y[i] += alpha * there_and_back;
    }"""
    lab.passes(f"{saxpy(source)} size=1010")


def test_a_damaged_cache_entry_is_built_again(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    builds = []

    def build(folder):
        builds.append((folder / "binary").write_text("whole"))

    folder = cached("key", build)
    assert cached("key", build) == folder and len(builds) == 1
    (folder / "binary").write_text("who")
    assert (cached("key", build) / "binary").read_text() == "whole" and len(builds) == 2


def test_sizes_share_one_binary(cpu):
    trials = plan("size=8,16", cpu.device.target)
    assert len({build(trial.plan.units[0]).path for trial in trials}) == 1


@pytest.mark.parametrize("count", [4, 1001, 2**20, 2**24 + 8])
def test_one_changed_bit_of_an_input_is_seen(lab, count):
    """The sizes take every path: mirrored on the GPU, odd, and too large."""
    device, values = lab.device, np.random.default_rng(0).random(count, np.float32)
    memory = device.allocate(values.nbytes)
    for index in (0, count // 2 + 1, count - 1):
        device.write_input(memory.address, values)
        assert device.holds(memory.address, values)
        device.write(memory.address + 4 * index, values[index : index + 1].view(np.uint32) ^ 1)
        assert not device.holds(memory.address, values)
