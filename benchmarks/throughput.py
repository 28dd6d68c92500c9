"""Configurations per second, against Kernel Tuner: pip install kernel_tuner; python -m benchmarks.throughput

Each contestant is a fresh process with cold caches, and is timed from its start to its end.
For a workstation's figure, run it under `taskset -c 0-3`.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

KERNEL = Path(__file__).resolve().parent / "gemm" / "gemm.yaml"
SPACE = {name: param["values"] for name, param in yaml.safe_load(KERNEL.read_text())["params"].items()}
COUNT, SIZE = math.prod(map(len, SPACE.values())), 1024
BACKENDS = {"nvrtc": "nvcuda", "pycuda": "pycuda"}  # by Kernel Tuner's names


def kernel_tuner(backend: str) -> None:
    from kernel_tuner import tune_kernel

    a, b = np.random.default_rng(0).uniform(-1, 1, (2, SIZE, SIZE)).astype(np.float32)
    arguments = [a, b, np.zeros_like(a), np.int32(SIZE), np.int32(SIZE)]
    results, _ = tune_kernel(
        *("gemm", KERNEL.with_suffix(".cu").read_text(), (SIZE, SIZE), arguments, SPACE),
        grid_div_x=["block_size_x", "thread_n"],
        grid_div_y=["block_size_y", "thread_m"],
        answer=[None, None, a @ b, None, None],
        atol=1e-3,
        iterations=7,
        lang=backend,
        quiet=True,
    )
    assert sum(isinstance(result["time"], float) for result in results) == COUNT


def seconds(name: str, *words: str, must_say: str = "") -> float:
    with tempfile.TemporaryDirectory() as scratch:
        caches = dict.fromkeys(("XDG_CACHE_HOME", "PYCUDA_CACHE_DIR", "CUDA_CACHE_PATH"), scratch)
        started = time.monotonic()
        done = subprocess.run([sys.executable, *words], env=os.environ | caches, capture_output=True, text=True)
        elapsed = time.monotonic() - started
    if done.returncode or "not up to date" in done.stdout or must_say not in done.stdout:
        sys.exit(f"{name} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    print(f"{name}: {elapsed:.1f} s, {COUNT / elapsed:.2f} configurations/s", flush=True)
    return elapsed


def pipeline(compiler: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        words = [f"{name}={','.join(map(str, values))}" for name, values in SPACE.items()]
        words += [f"kernel={KERNEL}", f"out={scratch}/sweep", f"tracking.uri=sqlite:///{scratch}/mlflow.db"]
        words += [f"compiler={compiler}", "device=cuda", f"size={SIZE}", "warmup=1", "iterations=7"]
        return seconds(f"This, with {compiler}", "-m", "pipeline", "-m", *words, must_say=f"{COUNT} ok")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilers", nargs="+", choices=("nvrtc", "nvcc"), default=["nvrtc", "nvcc"])
    parser.add_argument("--peers", nargs="*", choices=BACKENDS, default=[*BACKENDS], help="Kernel Tuner's back ends")
    parser.add_argument("--as-peer", choices=BACKENDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        kernel_tuner(BACKENDS[options.as_peer])
        return
    print(f"{COUNT} configurations on {len(os.sched_getaffinity(0))} cores")
    ours = {compiler: pipeline(compiler) for compiler in options.compilers}
    for peer in options.peers:
        theirs = seconds(f"Kernel Tuner, with {peer}", "-m", "benchmarks.throughput", "--as-peer", peer)
        for compiler, own in ours.items():
            print(f"  this, with {compiler}, is {theirs / own:.2f} times as fast")


if __name__ == "__main__":
    main()
