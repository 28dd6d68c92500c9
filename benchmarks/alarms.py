"""How often `compare --confirm` catches 5% more time in short kernels, and how often it raises a false alarm.

    python -m benchmarks.alarms [FOLDER] [--repeats 20] [--jobs 4] [KEY=VALUE ...]

A repeat is a sweep of four kernels, a sweep of their next versions, and `compare --confirm`, each in a fresh process.
Two of the kernels become slower, and two change only in a macro that nothing reads. Given the same FOLDER again, it
goes on where it was stopped.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from pipeline.results.comparison import compare_sweeps
from pipeline.results.folder import SweepFolder
from pipeline.system.processes import python_environment
from pipeline.system.storage import write_text

CHURN = Path(__file__).resolve().parent / "churn"
MICROSECONDS, SLOWDOWN = (5, 20), 1.05
KERNELS = {
    f"{kind}_{time}us": (time, factor) for kind, factor in (("slowed", SLOWDOWN), ("same", 1)) for time in MICROSECONDS
}


def pipeline(folder: Path, *words: str) -> str:
    command = [sys.executable, "-m", "pipeline", *words, "tracking.uri=none"]
    done = subprocess.run(command, cwd=folder, env=python_environment(), capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def write_kernels(folder: Path, keys: Sequence[str]) -> None:
    """Finds how many rounds give each time on this card, from the line through a few measurements."""
    pipeline(folder, "-m", f"kernel={CHURN}/churn.yaml", "rounds=100,101,102,1000,1001,1002", *keys, "out=calibration")
    results = SweepFolder(folder / "calibration").load().results
    slope, start = statistics.linear_regression(
        [result.params["rounds"] for result in results], [1000 * result.metrics["time_ms"] for result in results]
    )
    print(f"On {results[0].device}, the kernel takes {start:.2f} us and {1000 * slope:.1f} ns for each round.")
    kernel = yaml.safe_load((CHURN / "churn.yaml").read_text())
    del kernel["params"]
    for version in (1, 2):
        shutil.copytree(CHURN, folder / f"version{version}", dirs_exist_ok=True)
        for name, (time, factor) in KERNELS.items():
            rounds = (time - start + (time * (factor - 1) if version == 2 else 0)) / slope
            kernel["steps"][0]["defines"] = {"ROUNDS": max(round(rounds), 0), "VERSION": version}
            (folder / f"version{version}" / f"{name}.yaml").write_text(yaml.safe_dump(kernel, sort_keys=False))


def repeat(folder: Path, number: int, keys: Sequence[str]) -> str:
    """What `compare --confirm` prints."""
    base, new, answer = f"base{number}", f"new{number}", folder / f"answer{number}.txt"
    if not answer.exists():
        for version, out in ((1, base), (2, new)):
            kernels = ",".join(f"version{version}/{name}.yaml" for name in KERNELS)
            pipeline(folder, "-m", f"kernel={kernels}", *keys, f"out={out}")
        write_text(answer, pipeline(folder, "compare", base, new, "--confirm", f"out=confirm{number}"))
    return answer.read_text()


def main(folder: Path, repeats: int, jobs: int, keys: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_kernels(folder, keys)
    with ThreadPoolExecutor(jobs) as pool:  # their trials take turns on the card, and their start-ups overlap
        answers = list(pool.map(lambda number: repeat(folder, number, keys), range(repeats)))
    sweeps = [[SweepFolder(folder / f"{side}{number}").load() for side in ("base", "new")] for number in range(repeats)]
    plain = [change for base, new in sweeps for change in compare_sweeps(base, new, 0.025)]
    print("| Kernel | Time | Median change | `slower` | `slower` with `--confirm` |\n|---|---|---|---|---|")
    for name in KERNELS:
        own = [change for change in plain if change.label.startswith(name)]
        time = statistics.median(1000 * change.base.metrics["time_ms"] for change in own if change.base)
        ratio = statistics.median(change.ratio[0] for change in own if change.ratio)
        alone = sum(change.verdict == "slower" for change in own)
        confirmed = sum(bool(re.search(rf"^slower +{name} ", answer, re.MULTILINE)) for answer in answers)
        print(f"| {name} | {time:.2f} µs | {ratio - 1:+.1%} | {alone} of {repeats} | {confirmed} of {repeats} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="FOLDER or KEY=VALUE")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=4)
    options = parser.parse_intermixed_args()
    keys = {"device": "cuda", "timing": "quick"} | dict(word.split("=", 1) for word in options.words if "=" in word)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = next((word for word in options.words if "=" not in word), scratch)
        main(Path(chosen).resolve(), options.repeats, options.jobs, [f"{key}={value}" for key, value in keys.items()])
