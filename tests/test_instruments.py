"""`profile` and `sanitize=true`."""

import json
from pathlib import Path

import pytest
from support import EXAMPLES, H100, OFFLINE, ROOT, cli, command, plan, results, saxpy, tracked

from pipeline.errors import UsageError
from pipeline.sweep.environment import Environment
from pipeline.sweep.jobs import as_jobs
from pipeline.tools.findings import ToolFailed, read_profile, read_sanitizer, why_it_failed

RACY = """__global__ void saxpy(int n, float alpha, const float* x, float* y) {
  __shared__ volatile float shared[256];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  shared[threadIdx.x] = 1;
  if (i < n) y[i] += alpha * x[i] + (shared[255 - threadIdx.x] == 12345.0f);
}
"""
OVERREADING = """__global__ void saxpy(int n, float alpha, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = ((const volatile float*)x)[i];
  if (i < n) y[i] += alpha * value;
}
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("words", "limit"),
    [(f"kernel={EXAMPLES}/saxpy/saxpy.yaml block=512", "DRAM"), ("size=1024 tile=16", "shared memory")],
)
def test_profile_names_the_limit_and_logs_the_report(words, limit):
    done = cli(f"profile {words} timing=quick out=sweep")
    assert done.returncode == 0 and limit in done.stdout.partition("It is limited by")[2].partition(";")[0], done.stdout
    client, _, (run,) = tracked()
    assert run.data.metrics["ncu_dram_pct"] == pytest.approx(results().ncu_dram_pct[0])
    assert "profile.ncu-rep" in {file.path for file in client.list_artifacts(run.info.run_id)}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "findings"),
    [
        (None, ()),
        (OVERREADING, ("memcheck: Invalid __global__ read", "saxpy.cu:3")),
        (RACY, ("racecheck", "saxpy.cu:4")),
    ],
    ids=["clean", "overreading", "racy"],
)
def test_the_sanitizer_finds_what_a_right_answer_hides(gpu, source, findings):
    words = f"{saxpy(source)} n=1000"
    gpu.passes(words)
    done = cli(f"{words} sanitize=true {OFFLINE}")
    (record,) = Path("sweep/trials").glob("*/result.json")
    result = json.loads(record.read_text())
    assert (done.returncode, result["status"]) == ((1, "wrong") if findings else (0, "ok")), result["reason"]
    assert all(text in result["reason"] for text in findings), result["reason"]
    assert ("time_ms" in result["metrics"]) == (not findings) and record.with_name("memcheck.log").exists()


def recorded(name):
    """From an H100, unless the name says otherwise."""
    return (ROOT / "tests" / "recorded" / name).read_text()


def test_a_profile_is_read_for_its_longest_launch():
    assert "limited by DRAM bandwidth, at 77%" in read_profile(recorded("saxpy.csv"))[1]
    counters, text = read_profile(recorded("saxpy.csv") + recorded("tiled_gemm.csv").splitlines()[-1])
    assert counters["ncu_time_ns"] == 284576 and text.startswith("tiled_gemm takes 284.6 µs, 80% of 2 launches.")
    starved = recorded("saxpy.csv").replace("76.92", "7").replace("76.03", "7").replace("62.06", "0.25")
    assert "limited by latency" in read_profile(starved)[1] and "only 0.25 of a wave" in read_profile(starved)[1]


def test_a_counter_that_ncu_lacks_is_not_read_as_idle():
    metric = "l1tex__throughput.avg.pct_of_peak_sustained_elapsed"
    older = recorded("tiled_gemm.csv").replace(metric, metric.replace("elapsed", "active"))
    assert read_profile(older) == read_profile(recorded("tiled_gemm.csv"))
    text = read_profile(recorded("saxpy.csv").replace("gpu__dram_throughput", "other"))[1]
    assert "no counter on this GPU for DRAM bandwidth" in text


def test_a_finding_of_an_unlisted_kind_is_still_a_finding():
    lines = [
        "COMPUTE-SANITIZER",
        "Stack overflow",
        "    at saxpy(int)+0x70 in /a/saxpy.cu:3",
        "",
        "ERROR SUMMARY: 1 error",
    ]
    count, finding = read_sanitizer("".join(f"========= {line}\n" for line in lines))
    assert count == 1 and finding.startswith("Stack overflow")


def test_traffic_that_only_passes_through_l2_is_put_down_to_dram():
    text = read_profile(recorded("saxpy_h200.csv"))[1]
    assert "limited by DRAM bandwidth, at 63%" in text and "L2 is at 76%, but only passes" in text


@pytest.mark.parametrize(
    ("name", "dram_pct", "limit"),
    [("reread_h200.csv", None, "84%"), ("reread_h200.csv", "80", "84%"), ("saxpy_h200.csv", "30", "76%")],
    ids=["reuse", "reuse beside a busy DRAM", "a stream that leaves DRAM idle"],
)
def test_l2_is_named_where_drams_traffic_does_not_explain_its_load(name, dram_pct, limit):
    """`reread` reads 8 MiB 64 times over."""
    counters, _ = read_profile(table := recorded(name))
    if dram_pct:
        table = table.replace(f'"{counters["ncu_dram_pct"]:.2f}"', f'"{dram_pct}"')
        assert read_profile(table)[0]["ncu_dram_pct"] == float(dram_pct)
    assert f"limited by L2 bandwidth, at {limit}" in read_profile(table)[1]


def test_a_sanitizers_log_gives_the_count_and_the_line():
    count, finding = read_sanitizer(recorded("memcheck.log"))
    assert count == 24 and finding.startswith("Invalid __global__ read of size 4 bytes at saxpy.cu:3 by thread (232,")
    assert "Write access at saxpy.cu:4 and Read access at saxpy.cu:5" in read_sanitizer(recorded("racecheck.log"))[1]
    assert read_sanitizer("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n") == (0, "")


@pytest.mark.parametrize(
    "log",
    [
        "",
        "Traceback (most recent call last):\nMemoryError\n========= ERROR SUMMARY: 0 errors",
        "========= Error: Device not supported.\n========= ERROR SUMMARY: 1 error",
    ],
)
def test_a_sanitizer_that_saw_no_run_gives_no_verdict(log):
    with pytest.raises(ToolFailed):
        read_sanitizer(log)


def test_a_missing_gpu_tool_or_permission_is_named():
    assert "NVreg_RestrictProfilingToAdminUsers=0" in str(why_it_failed("==ERROR== ERR_NVGPUCTRPERM - The user does"))
    code, text = command(f"profile device=cpu {OFFLINE}")
    assert code == 2 and "ncu needs a GPU" in text and not Path("sweep").exists()
    with pytest.raises(UsageError, match="compute-sanitizer was not found on node7"):
        as_jobs(plan("sanitize=true"), Environment(H100, "node7", {}, {}, ("ncu",)))
