"""What going through Python costs. It needs a GPU and PyTorch: python -m benchmarks.calls"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import pipeline

_QUIET: dict[str, Any] = {"tracking": {"uri": "none"}, "timing": "quick"}
_SHAPES = ((64, 256), (4096, 1024), (4096, 16384))
# PyTorch's profiler, in a process of its own. It reads three times the L2 before each run, as a cold trial does.
_PROFILE = """
import statistics, sys, torch
for shape in {shapes}:
    x, zeros = torch.rand(shape, device="cuda"), torch.zeros(40 * 2**20, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(50):
            zeros.max()
            x.softmax(1)
        torch.cuda.synchronize()
    print(statistics.median(event.device_time for event in profile.events() if "softmax" in event.name.lower()))
"""


def softmax(x: Any) -> Any:
    return x.softmax(1)


def _host_microseconds(call: Callable[[], object]) -> float:
    """The batches are short, so that the driver's queue never fills and makes the host wait."""
    batches = []
    for _ in range(30):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(100):
            call()
        batches.append((time.perf_counter() - start) * 1e4)
    return statistics.median(batches)


def loaded_kernels() -> None:
    a = torch.randn(512, 512, device="cuda", dtype=torch.bfloat16)
    out = torch.empty_like(a)
    gemm, rows = pipeline.load_kernel("auto_gemm"), pipeline.load_kernel("auto_softmax")
    calls: dict[str, Callable[[], object]] = {
        "load_kernel, auto_gemm": lambda: gemm(a, a),
        "load_kernel, auto_gemm with out=": lambda: gemm(a, a, out=out),
        "load_kernel, auto_softmax": lambda: rows(x=a),
        "torch.matmul": lambda: torch.matmul(a, a),
    }
    for name, call in calls.items():
        print(f"{name}: {_host_microseconds(call):.1f} us of host time for each call")


def repeated_runs(folder: Path) -> None:
    for number in ("first", "second", "third"):
        start = time.perf_counter()
        frame = pipeline.run(kernel="tiled_gemm", size=256, tracking={"uri": "none"}, out=folder / number)
        print(f"the {number} run of one trial: {time.perf_counter() - start:.2f} s, {frame.status[0]}")


def pytorch_times(folder: Path) -> None:
    step = {"call": softmax, "arrays": "torch", "returns": "y"}
    kernel = {"op": "softmax", "dtypes": ["fp32"], "steps": [step]}
    frame = pipeline.run(kernel=kernel, size=list(_SHAPES), out=folder / "softmax", **_QUIET)
    command = [sys.executable, "-c", _PROFILE.format(shapes=_SHAPES)]
    profiled = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    for size, time_ms, own in zip(frame["size"], frame.time_ms, map(float, profiled), strict=True):
        print(f"PyTorch's softmax at {size}: {1e3 * time_ms:.2f} us as a trial, {own:.2f} us by its profiler")


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as scratch:
        loaded_kernels()
        repeated_runs(Path(scratch))
        pytorch_times(Path(scratch))
