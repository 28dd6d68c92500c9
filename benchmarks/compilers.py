"""Times each built-in kernel from NVRTC side by side with itself from nvcc: python -m benchmarks.compilers"""

import sys
import tempfile
from dataclasses import replace

from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import SweepConfig, parse_axes
from pipeline.planning.expansion import SweepPlanner
from pipeline.planning.points import Point, options_of
from pipeline.sweep.listener import Listener
from pipeline.sweep.run import SweepRun

SWEEPS = (
    "kernel=naive_gemm,tiled_gemm,register_gemm,tf32_gemm,tf32_wgmma_gemm,split_gemm dtype=fp32 size=2048",
    "kernel=mma_gemm,wgmma_gemm dtype=bf16 size=2048",
    "kernel=dmma_gemm,modular_gemm,limb_gemm size=2048",
    "kernel=naive_softmax,warp_softmax,tiled_softmax size=8192x1024",
    "kernel=block_softmax,online_softmax,cluster_softmax size=256x32768",
)


def points(words: list[str]) -> list[Point]:
    catalogue = Catalogue()
    return SweepConfig(parse_axes(words, catalogue), catalogue).points()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        common = ["compiler=nvrtc", "warmup=5", "iterations=60", "tracking.uri=none", f"out={scratch}/sweep"]
        grid = [point for words in SWEEPS for point in points([*words.split(), *common, *sys.argv[1:]])]
        with SweepRun.open("sweep", options_of(grid), Listener()) as run:
            planner = SweepPlanner(run.environment.target)
            trials = [
                replace(planner.trials(point)[0], baseline=planner.plan(replace(point, compiler="nvcc")))
                for point in grid
            ]
            results = run.carry_out(planner.planned(trials)).results
    print(f"{run.device}: the speed from NVRTC over that from nvcc, with its 95% interval")
    for result in results:
        ratio, low, high = (result.metrics.get(f"vs_baseline{end}", 0) for end in ("", "_low", "_high"))
        found = f"{ratio:.3f} ({low:.3f} to {high:.3f})" if ratio else f"{result.status} {result.reason}"
        print(f"{result.kernel:<16} {result.dtype:<6} {result.size:<15} {found}")


if __name__ == "__main__":
    main()
