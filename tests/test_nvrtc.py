"""NVRTC gives what nvcc gives: the same entry, checks and messages."""

import threading
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support import SAXPY, plan, saxpy, wait_for

from pipeline.compilers import nvrtc
from pipeline.compilers.build import NVRTC_OR_NVCC, build
from pipeline.compilers.cubin import Cubin
from pipeline.errors import CompileError, Skip
from pipeline.system.processes import ProcessGroup

pytestmark = [pytest.mark.nvcc, pytest.mark.skipif(not nvrtc.is_available(), reason="needs NVRTC")]
SOURCE = (SAXPY / "saxpy.cu").read_text()
SHARING = SOURCE.replace("{", "{ __shared__ volatile float own[COUNT]; own[n % COUNT] = 1;", 1)


def built(words, compiler="nvrtc"):
    (trial,) = plan(words)
    return build(replace(trial.plan.units[0], compiler=compiler))


@pytest.mark.parametrize("flags", ["", "-O3 --use_fast_math -Xptxas -O2,-warn-spills -maxrregcount 32 -D ONE=1"])
def test_both_compilers_agree_on_entry_parameters_and_resources(flags):
    source = f"#define COUNT 100\n{SHARING}"
    ours, theirs = (Cubin(built(saxpy(source, {"flags": flags}), name)) for name in ("nvrtc", "nvcc"))
    assert ours.image != theirs.image and ours.resources["shared_bytes"] == 400
    assert (ours.entry, ours.offsets, ours.resources) == (theirs.entry, theirs.offsets, theirs.resources)


def test_the_usual_headers_have_stand_ins():
    headers = ["cstdint", "math.h", "cfloat", "stdio.h", "type_traits", "cuda_runtime.h", "cuda_fp16.h", "cuda.h"]
    uses = "static_assert(std::is_same_v<std::conditional_t<(FLT_MAX > N), std::uint8_t, T>, unsigned char>);\n"
    source = "".join(f"#include <{name}>\n" for name in headers) + uses + SOURCE
    assert Cubin(built(saxpy(source, {"defines": {"T": "T", "N": 64}}))).entry.startswith("_Z5saxpy")


def test_a_mistake_reads_the_same_with_both():
    words = saxpy(step={"args": "int64(n), fp32(alpha), x, y"})
    with pytest.raises(CompileError, match="parameter 1 of saxpy does not match args"):
        built(words)


def test_a_file_that_needs_nvcc_is_told_so_or_falls_back():
    words = saxpy(f"#include <unistd.h>\n{SOURCE}")
    with pytest.raises(Skip, match=r"needs nvcc, so leave out compiler=nvrtc.*unistd\.h"):
        built(words)
    assert built(words, NVRTC_OR_NVCC) == built(words, "nvcc")


def test_a_changed_header_is_seen_in_a_folder_with_an_odd_name():
    Path("my #1 $").mkdir()
    words = saxpy(f"#include <count.inc>\n{SHARING}", {"flags": ["-Imy #1 $"]})
    for count in (1, 9):
        Path("my #1 $/count.inc").write_text(f"#define COUNT {count}\n")
        assert Cubin(built(words)).resources["shared_bytes"] == 4 * count


def test_a_compilation_can_be_ended_and_the_next_one_works():
    endless = """template <int... I> __device__ void f(float* y) {
      if constexpr (sizeof...(I) < 40) f<I..., 0>(y), f<I..., 1>(y);
    }
    """
    (trial,) = plan(saxpy(endless + SOURCE.replace("{", "{ f<>(y);", 1)))
    group, errors = ProcessGroup(), []

    def compile_it():
        with group.collecting(), pytest.raises(CompileError) as error:
            build(replace(trial.plan.units[0], compiler="nvrtc"))
        errors.append(error.value)

    thread = threading.Thread(target=compile_it)
    thread.start()
    wait_for(lambda: group.running)
    (server,) = group.running
    group.stop()
    thread.join(10)
    assert errors[0].status == "error" and not psutil.pid_exists(server.process.pid)
    assert built(saxpy(f"// {Path.cwd()}\n{SOURCE}")).path.exists()
