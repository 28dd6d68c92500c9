"""Runs a plan once on the GPU, for a tool to watch: python -m pipeline.trial.once PICKLE"""

import pickle
import sys
from pathlib import Path

from pycuda import driver

from pipeline.data.cases import make_inputs
from pipeline.devices.discovery import open_device
from pipeline.schema.plan import Plan
from pipeline.trial.harness import Harness
from pipeline.trial.program import Binaries


def run_once(plan: Plan, binaries: Binaries, stored: Path) -> None:
    # To a sanitizer, a guard band is valid memory. With `accumulates` nothing is copied within the watched run.
    harness = Harness(plan, open_device("cuda"), accumulates=True, guard_bytes=0)
    inputs = make_inputs(plan.problem, plan.problem.sources, 0, stored)
    harness.set_up(binaries, inputs)
    if plan.calls:  # a library compiles and tunes in its first run
        harness.run()
    harness.write(inputs)
    harness.poison()
    driver.start_profiler()
    harness.run()
    harness.device.synchronize()
    driver.stop_profiler()


if __name__ == "__main__":
    run_once(*pickle.loads(Path(sys.argv[1]).read_bytes()))
