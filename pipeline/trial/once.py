"""Runs a plan once on the GPU, for a tool to watch: python -m pipeline.trial.once PICKLE"""

import pickle
import sys
from pathlib import Path

from pycuda import driver

from pipeline.data.cases import make_inputs
from pipeline.devices.discovery import open_device
from pipeline.schema.plan import Plan
from pipeline.trial.bench import Bench


def run_once(plan: Plan, stored: Path) -> None:
    bench = Bench(plan, open_device("cuda"), guard_bytes=0)  # to a sanitizer, a guard band is valid memory
    inputs = make_inputs(plan.problem, plan.problem.sources, 0, stored)
    bench.allocate()
    bench.write(inputs)
    bench.prepare()
    bench.write(inputs)
    bench.poison()
    driver.start_profiler()
    bench.run()
    bench.device.synchronize()
    driver.stop_profiler()


if __name__ == "__main__":
    run_once(*pickle.loads(Path(sys.argv[1]).read_bytes()))
