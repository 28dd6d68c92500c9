"""Kernels that would be timed at less than their cost, if they could."""

from pathlib import Path

import pandas as pd
import pytest
from doubling import LAUNCH, doubling, flag_names, write
from support import OFFLINE, command

from pipeline.devices.ticks import COARSE_TICKS_MS, possible_ticks
from pipeline.results.folder import SweepFolder
from pipeline.results.ranking import rank

# Each thread keeps its last 8 answers. The long way round ends at 2 x, which the compiler cannot know.
REMEMBERS = """
__device__ float keys[64][8], answers[64][8];
__device__ int used[64];
__global__ void twice(int n, const float* x, float* y, int remembers, float one) {
  const int i = threadIdx.x;
  for (int slot = 0; remembers && slot < 8; ++slot)
    if (keys[i][slot] == x[i]) { y[i] = answers[i][slot]; return; }
  float value = 2 * x[i];
  for (int step = 0; step < 20000; ++step) value *= one;
  keys[i][used[i] % 8] = x[i];
  y[i] = answers[i][used[i]++ % 8] = value;
}
"""
CALL = {"call": "k.py:run", "args": "x, y"}


def test_a_kernel_that_remembers_its_answers_is_timed_on_new_values(lab):
    step = LAUNCH | {"grid": 1, "block": 64, "args": "int32(n), x, y, int32(remembers), fp32(1)"}
    kernel = doubling(step, cuda=REMEMBERS, params={"remembers": 0})
    honest, cheat = lab.run(f"kernel={kernel} size=64 remembers=0,1 baseline={kernel}", "warmup=2 iterations=9")
    assert "timed on new values" in flag_names(cheat) - flag_names(honest), (honest, cheat)
    samples = pd.read_csv(lab.folder / "samples.csv")
    assert samples.time_ms.min() > samples.baseline_ms.min() / 2  # the least, since a busy CPU only adds time
    assert samples.time_ms.median() == pytest.approx(cheat.metrics["time_ms"])


def test_answers_that_are_kept_on_disk_gain_nothing_in_a_later_trial(cpu):
    source = """
        import hashlib, pathlib, time
        def run(x, y):
            if not (seen := pathlib.Path(hashlib.sha256(x).hexdigest())).exists():
                time.sleep(0.02)
                seen.touch()
            y[:] = 2 * x
    """
    for _ in range(2):
        (outcome,) = cpu.passes(f"kernel={doubling(CALL, python=source)}")
        assert outcome.metrics["time_ms"] >= 20


def remembering(is_free, when_free="y[:] = 2 * x"):
    """A step that takes 20 ms, unless `is_free` holds. `runs` counts the runs on each input."""
    source = f"""
        import collections, time
        runs = collections.Counter()
        def run(x, y):
            runs[key := x.tobytes()] += 1
            if {is_free}:
                {when_free}
                return
            time.sleep(0.02)
            y[:] = 2 * x
    """
    return doubling(CALL, python=source)


def test_a_gain_that_is_given_up_at_the_first_new_input_is_no_gain(cpu):
    outcome = cpu.one(f"kernel={remembering('len(runs) == 1 and runs[key] > 1')}")
    assert outcome.metrics["time_ms"] >= 20 and "timed on new values" in flag_names(outcome), outcome


def test_a_kernel_whose_memory_is_full_cannot_skip_the_closer_look(cpu):
    kernel = remembering("runs[key] > 1 or len(runs) > 3", "y[:] = 2 * x * (len(runs) <= 3)")
    assert "on further new values" in cpu.one(f"kernel={kernel}").reason


def test_a_baseline_that_gains_from_repeats_does_not_win():
    cheat = remembering("runs[key] > 1")
    honest = doubling(CALL, python="def run(x, y):\n    y[:] = 2 * x\n", folder="honest")
    assert command(f"kernel={honest} baseline={cheat} device=cpu {OFFLINE}")[0] == 0
    first, second = rank(SweepFolder(Path("sweep")).load().results)
    assert "no baseline" in first.result.flag_names and "timed on new values" in second.result.flag_names


def test_a_pool_of_threads_may_grow_if_its_work_is_awaited(cpu):
    source = """
        import concurrent.futures
        pools = []
        def run(x, y):
            pools.append(concurrent.futures.ThreadPoolExecutor(1))
            y[:] = pools[-1].submit(lambda: 2 * x).result()
    """
    cpu.passes(f"kernel={doubling(CALL, python=source)}")


def test_a_kernel_that_skips_its_work_only_when_timed_is_wrong(cpu):
    source = "runs = []\ndef run(x, y):\n    runs.append(1)\n    if len(runs) < 5:\n        y[:] = 2 * x\n"
    assert "on new values after timing" in cpu.one(f"kernel={doubling(CALL, python=source)}").reason


def test_an_array_in_place_is_restored_before_every_run(cpu):
    write("sorted.py", "import numpy as np\ndef in_order(x):\n    return np.sort(x)\n")
    source = "def run(x):\n    assert (x[1:] < x[:-1]).any(), 'it was given its own output'\n    x.sort()\n"
    op = {"outputs": {"x": "T[n]"}, "reference": "sorted.py:in_order"}
    cpu.passes(f"kernel={doubling({'call': 'k.py:run', 'args': 'x'}, python=source, op=op)}")


def test_coarse_ticks_are_told_from_the_readings():
    coarse = [count * 1.024e-3 for count in (4, 5, 7, 12)]
    assert max(possible_ticks([*coarse, 12345.678], COARSE_TICKS_MS)) == 1.024e-3
    assert possible_ticks([*coarse, 4.128e-3], COARSE_TICKS_MS) == ()
