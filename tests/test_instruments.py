"""`profile` and `sanitize=true`."""

import json
from pathlib import Path

import pytest
from support import EXAMPLES, OFFLINE, cli, results, saxpy, tracked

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
