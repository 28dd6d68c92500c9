"""NVRTC gives what nvcc gives: the same entry, checks and messages."""

import re
import threading
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support import H100, OFFLINE, SAXPY, cli, command, plan, results, saxpy, wait_for

from pipeline.compilers import nvrtc
from pipeline.compilers.build import NVRTC_OR_NVCC, build
from pipeline.compilers.cubin import Cubin
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.results.record import Outcome, tabulate
from pipeline.sweep.environment import Environment
from pipeline.sweep.jobs import as_jobs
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


def test_a_kernel_with_textures_builds():
    source = SOURCE.replace("{", "{ y[1] = tex1Dfetch<float>(cudaTextureObject_t(n), 0);", 1)
    assert Cubin(built(saxpy(source))).entry.startswith("_Z5saxpy")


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


def machine(**versions):
    return Environment(H100, "node7", {"nvcc": "12.4.131"}, versions, ())


def test_the_compiler_and_its_version_are_part_of_a_trial():
    trials = plan("compiler=nvcc,nvrtc")
    before, after = (as_jobs(trials, machine(nvrtc=version)) for version in ("12.4", "12.8"))
    assert before[0].name == after[0].name and len({job.name for job in before + after}) == 3
    header, rows = tabulate([job.result(Outcome(), machine(), 0) for job in before])
    assert [row[header.index("compiler")] for row in rows] == ["nvcc", "nvrtc"]
    assert before[1].label.endswith("compiler=nvrtc")


def test_a_missing_nvrtc_and_an_unknown_compiler_are_named():
    with pytest.raises(UsageError, match=r"pip install 'nvidia-cuda-nvrtc-cu12==12\.4\.\*'"):
        as_jobs(plan("compiler=nvrtc"), machine())
    with pytest.raises(UsageError, match="Did you mean 'nvrtc'"):
        plan("compiler=nvrt")


def test_check_uses_the_sweeps_compiler():
    words = saxpy(f"#include <unistd.h>\n{SOURCE}")
    code, text = command(f"check {words} -m compiler=nvcc,nvrtc")
    assert "NVRTC 1" in text and "needs nvcc" in text and "1 ok, 1 skipped" in text and code == 0
    assert re.search("compiler=nvcc +ok", text)


@pytest.mark.gpu
def test_a_sweep_with_both_compilers():
    assert cli(f"-m kernel=tiled_gemm size=257 compiler=nvcc,nvrtc {OFFLINE}").returncode == 0
    assert list(results().status) == ["ok", "ok"] and list(results().compiler) == ["nvcc", "nvrtc"]
