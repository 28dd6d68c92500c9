"""How long 10,000 trials take to plan for an H100, which need not be there: python -m benchmarks.planning"""

import gc
import time

from pipeline.devices.architectures import nominal_target
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import SweepConfig, parse_axes
from pipeline.planning.parallel import plan_in_parallel
from pipeline.sweep.environment import Environment
from pipeline.sweep.jobs import as_jobs
from pipeline.system.processes import CORES

SIDES = "range(1024,6144,1024)"
SWEEPS = {
    "tiled_gemm": "kernel=tiled_gemm m=range(1,101) n=range(1,51) k=32 tile=8,16",
    "wgmma_gemm, 80 tilings of 125 shapes": (
        f"kernel=wgmma_gemm m={SIDES} n={SIDES} k={SIDES} "
        "tile_m=64,128 tile_n=64,128,192,256 stages=2,3,4,5,6 cluster_m=1,2"
    ),
    "wgmma_gemm, 10,000 shapes": "kernel=wgmma_gemm m=range(128,12928,128) n=range(128,12928,128) k=4096",
}


def main() -> None:
    gc.set_threshold(100_000)  # as the command line does
    target = nominal_target("sm_90")
    print(f"On {CORES} cores. This process's own CPU time is the part that more cores cannot shorten.")
    for name, words in SWEEPS.items():
        started, used, catalogue = time.monotonic(), time.process_time(), Catalogue()
        points = SweepConfig(parse_axes(words.split(), catalogue), catalogue).points()
        jobs = as_jobs(plan_in_parallel(points, target).trials, Environment(target, "", {}, {}, ()))
        seconds, own = time.monotonic() - started, time.process_time() - used
        print(f"{name}: {len(jobs):,} trials in {seconds:.1f} s, with {own:.1f} s of its own CPU time")
        del points, jobs


if __name__ == "__main__":
    main()
