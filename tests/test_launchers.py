"""`launcher` steps: C++ functions that launch whatever they like."""

import subprocess
from pathlib import Path

import pytest
from doubling import KERNEL, doubling, flag_names, write
from support import OFFLINE, command, plan, results

from pipeline.compilers.build import build
from pipeline.devices.launchers import Library
from pipeline.errors import CompileError, UsageError

pytestmark = pytest.mark.nvcc
GO = "twice<<<(n + 255) / 256, 256>>>(n, x, y);"
SPIN = """
__global__ void spin(int ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < ns);
}
"""


def launcher(body=GO, head="void solve(int n, const float* x, float* y)", before="", keys=(), **step):
    step = {"launcher": "k.cu:solve", "args": "int32(n), x, y"} | step
    return "kernel=" + doubling(step, cuda=f"{KERNEL}{before}\n{head} {{ {body} }}\n", **dict(keys))


def with_stream(body, before=""):
    head = "void solve(int n, const float* x, float* y, cudaStream_t stream)"
    return launcher(body, head, before, args="int32(n), x, y, stream")


def test_check_builds_one_and_counts_its_registers():
    code, printed = command(f"check {launcher(before='int main() { int unlinked(); return unlinked(); }')}")
    assert code == 0 and "1 ok" in printed and "nothing to compile" not in printed, printed


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"args": "x, y, int32(n)"}, "parameter 1 of solve does not match"),
        ({"args": "int32(n), x, y, stream"}, "solve does not take 4 args"),
        ({"setup": "prepare"}, "setup must take the launcher's arguments, or none"),
        ({"head": "template <int N> void solve(int n, const float* x, float* y)"}, "needs other `template` arguments"),
        ({"flags": "-include none.h"}, "Add its folder to `flags`"),
    ],
)
def test_the_signature_is_checked(step, message):
    with pytest.raises(CompileError, match=message):
        build(plan(launcher(before="void prepare(int) {}", **step))[0].plan.units[0])


@pytest.mark.parametrize(("folder", "flags"), [("lib", "-Llib"), ("Jo's libs, 2", ["--library-path", "Jo's libs, 2"])])
def test_a_library_beside_the_yaml_is_linked_and_found_again(folder, flags):
    write(f"{folder}/two.cpp", "int two() { return 2; }")
    subprocess.run(["g++", "-shared", "-fPIC", "two.cpp", "-o", "libtwo.so"], cwd=folder, check=True)
    words = launcher("n *= two(); " + GO, before="int two();", link="two", flags=flags)
    assert Library(build(plan(words)[0].plan.units[0])).function("pipeline_launcher")


def test_a_step_of_the_wrong_kind_is_refused_with_the_right_one():
    launcher()
    launch = {"launch": "k.cu:solve", "grid": 1, "block": 1, "args": "int32(n), x, y"}
    code, printed = command(f"check kernel={doubling(launch, cuda=Path('k.cu').read_text())}")
    assert code == 1 and "use `launcher`" in printed
    with pytest.raises(UsageError, match="Write `launcher` for a C"):
        plan(f"kernel={doubling({'call': 'k.cu:solve'})}")
    code, printed = command(f"check kernel={doubling({'launcher': 'k.cu:twice', 'args': 'int32(n), x, y'})}")
    assert code == 1 and "use `launch`" in printed, printed


@pytest.mark.gpu
def test_a_template_with_parameters_and_a_setup(gpu):
    body = "if (ready != 1) return; twice<<<(n + Block - 1) / Block, Block>>>(n, x, y);"
    head = "template <class T, int Block> void solve(int n, const T* x, T* y)"
    keys = {"params": {"block": 64}}
    words = launcher(body, head, "int ready; void prepare() { ++ready; }", keys, template="T, block", setup="prepare")
    for outcome in gpu.passes(f"{words} block=64,128 size=1024,2000"):
        assert outcome.metrics["registers"] > 0 and outcome.metrics["spill_bytes"] == 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("body", "is_flagged"),
    [
        (f"spin<<<1, 1>>>(200000); {GO}", False),
        (f"spin<<<1, 1>>>(200000); {GO} cudaDeviceSynchronize();", True),
        ("spin<<<1, 1, 0, own()>>>(200000); twice<<<4, 256, 0, own()>>>(n, x, y);", True),
    ],
    ids=["default stream", "waits", "own stream"],
)
def test_all_of_its_work_is_timed(gpu, body, is_flagged):
    own = """cudaStream_t own() {
      static cudaStream_t stream;
      if (!stream) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
      return stream;
    }"""
    outcome = gpu.one(launcher(body, before=SPIN + own), timing="timing=quick")
    assert outcome.status == "ok", outcome
    assert outcome.metrics["time_ms"] >= 0.2 and outcome.metrics["samples"] >= 8
    assert ("launch cost included" in flag_names(outcome)) == is_flagged


@pytest.mark.gpu
def test_streams_that_are_forked_and_joined_need_no_flag(gpu):
    body = """static cudaStream_t side; static cudaEvent_t fork, join;
      if (!side) cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
      if (!fork) cudaEventCreate(&fork), cudaEventCreate(&join);
      cudaEventRecord(fork, stream); cudaStreamWaitEvent(side, fork);
      spin<<<1, 1, 0, side>>>(200000); twice<<<4, 256, 0, stream>>>(n, x, y);
      cudaEventRecord(join, side); cudaStreamWaitEvent(stream, join);"""
    outcome = gpu.one(with_stream(body, SPIN))
    assert outcome.metrics["time_ms"] >= 0.2 and "launch cost included" not in flag_names(outcome), outcome
    outcome = gpu.one(with_stream(body.replace("cudaStreamWaitEvent(stream, join);", ""), SPIN))
    assert outcome.metrics["time_ms"] >= 0.2 and "launch cost included" in flag_names(outcome), outcome


@pytest.mark.gpu
def test_one_kernel_and_a_wait_has_no_host_cost(gpu):
    outcome = gpu.one(launcher(f"{GO} cudaDeviceSynchronize();"), timing="timing=quick")
    assert outcome.metrics["samples"] >= 8 and "launch cost included" not in flag_names(outcome), outcome


@pytest.mark.gpu
def test_a_failure_inside_costs_one_row():
    body = f"""if (Fault == 1) twice<<<1, 2048>>>(n, x, y);
      if (Fault == 2) {{ printf("no such mode\\n"); exit(3); }}
      if (Fault == 3) throw std::runtime_error("out of luck");
      if (Fault == 0) {GO}"""
    head = "template <int Fault> void solve(int n, const float* x, float* y)"
    words = launcher(body, head, "#include <stdexcept>", {"params": {"fault": 0}}, template="fault")
    assert command(f"{words} -m fault=1,2,3,0 {OFFLINE}")[0] == 1
    assert list(results().status) == ["crashed", "crashed", "crashed", "ok"]
    for reason, words in zip(
        results().reason, ("solve failed: invalid", "no such mode", "out of luck", ""), strict=True
    ):
        assert words in reason
    assert command(f"replay sweep/trials/{results().trial[3]} out=again tracking.uri=none")[0] == 0
