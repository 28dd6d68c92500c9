"""How a sweep's costs grow with its length: python -m benchmarks.scale [KEY=VALUE...]

It starts a sweep of 10,000 trials, samples it after 200 and after 2,000, and stops it.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil
import pynvml

SWEEP = "kernel=tiled_gemm -m m=range(1,101) n=range(1,51) k=32 tile=8,16 warmup=1 iterations=7"


def memory(sweep: psutil.Process) -> str:
    (worker,) = (child for child in sweep.children() if "pipeline.trial.worker" in child.cmdline())
    found = {"sweep": sweep.memory_info().rss, "worker": worker.memory_info().rss}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        found["GPU"] = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used
    return ", ".join(f"{name} {size / 2**20:.0f} MiB" for name, size in found.items())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        words = [*SWEEP.split(), f"out={scratch}/sweep", f"tracking.uri=sqlite:///{scratch}/mlflow.db", *sys.argv[1:]]
        environment = os.environ | {"XDG_CACHE_HOME": scratch}
        started, ends = time.monotonic(), list[float]()
        sweep = subprocess.Popen(
            [sys.executable, "-m", "pipeline", *words], stdout=subprocess.PIPE, text=True, env=environment
        )
        try:
            for line in sweep.stdout or ():
                if line.startswith("10000 trials"):
                    print(f"{line.strip()}: planned after {time.monotonic() - started:.1f} s")
                if not line.startswith("["):
                    continue
                ends.append(time.monotonic())
                if len(ends) == 1:
                    print(f"The first result after {ends[0] - started:.1f} s")
                if len(ends) in (200, 2000):
                    cost = (ends[-1] - ends[-151]) / 150 * 1e3
                    print(
                        f"At trial {len(ends)}: {cost:.1f} ms a trial; {memory(psutil.Process(sweep.pid))}", flush=True
                    )
                if len(ends) == 2000:
                    break
        finally:
            sweep.kill()
            sweep.wait()


if __name__ == "__main__":
    main()
