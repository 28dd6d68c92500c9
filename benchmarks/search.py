"""How near `tune` comes to the exhaustive best.

python -m benchmarks.search [FOLDER]   on a GPU: tunes examples/conv2d in a fifth of the trials, into FOLDER
python -m benchmarks.search SPACES     anywhere: replays the search on a folder of recorded spaces

A recorded space is a `.csv` or `.csv.gz` file with a column for each parameter, and `time_ms`, empty where it failed.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.ranking import best_of_each
from pipeline.results.record import Result, pairs
from pipeline.tuning.search import Search

KERNEL = Path(__file__).resolve().parents[1] / "examples" / "conv2d" / "conv2d.yaml"
IN_FLIGHT = 9  # as many as `tune` chooses ahead of their results, on a machine with eight cores or more


def replay(space: pd.DataFrame, trials: int, seed: int) -> np.ndarray:
    """After each trial, the best time of the space over the best that the search has found."""
    times = space["time_ms"].fillna(np.inf).to_numpy()
    candidates: list[Any] = space.drop(columns="time_ms").to_dict("records")
    search = Search(candidates, seed)
    running: deque[int] = deque()
    tried = []
    for _ in range(min(trials, len(space))):
        if len(running) == IN_FLIGHT:
            index = running.popleft()
            search.tell(index, times[index] if np.isfinite(times[index]) else None)
        running.append(search.ask())
        tried.append(running[-1])
    return times.min() / np.minimum.accumulate(times[tried])


def replay_all(paths: list[Path], seeds: int, budgets: list[int]) -> None:
    rows = {}
    for path in paths:
        space = pd.read_csv(path)
        if "time_ms" not in space or not space["time_ms"].count():
            sys.exit(f"{path} has no times in a column time_ms. Move it out of the folder.")
        found = np.mean([replay(space, max(budgets), seed) for seed in range(seeds)], axis=0)
        rows[path.name] = {f"{budget} trials": found[:budget][-1] for budget in budgets}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(f"The optimum's time over the best time found, as a mean of {seeds} seeds:\n{table.round(3).to_string()}")


def run(folder: Path, words: str) -> Sweep:
    command = [*words.split(), f"kernel={KERNEL}", "device=cuda", "tracking.uri=none", f"out={folder}"]
    subprocess.run([sys.executable, "-m", "pipeline", *command], stdout=subprocess.DEVNULL, check=True)
    return SweepFolder(folder).load()


def winner(sweep: Sweep) -> Result:
    return best_of_each(sweep.results)[0].winner


def as_baseline(best: Result, path: Path) -> Path:
    """A baseline keeps its defaults, so this is the kernel with the best values as those."""
    text = KERNEL.read_text().replace(" conv2d.", f" {KERNEL.parent}/conv2d.")
    path.write_text(yaml.safe_dump(yaml.safe_load(text) | {"params": best.params}, sort_keys=False))
    return path


def tune_on_gpu(scratch: Path) -> None:
    exhaustive = run(scratch / "all", "tune budget=1h")
    count, best = sum(result.stage == "screening" for result in exhaustive.results), winner(exhaustive)
    print(f"On {best.device}, the best of {count}: {best.config_label}, {best.metrics['time_ms']:.5f} ms", flush=True)
    baseline = as_baseline(best, scratch / "best.yaml")
    for seed in range(5):
        # Fewer by the most that the final takes, so that all together are a fifth.
        tuned = run(scratch / f"seed{seed}", f"tune budget=1h trials={count // 5 - 7} seed={seed} baseline={baseline}")
        duel = tuned.results[-1]
        loss = 1 / duel.metrics["vs_baseline"] - 1
        print(f"Seed {seed}, {len(tuned.results)} trials: {pairs(duel.params)}, {loss:+.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--trials", type=int, nargs="+", default=[50, 100, 200])
    arguments = parser.parse_args()
    spaces = sorted([*arguments.folder.glob("*.csv"), *arguments.folder.glob("*.csv.gz")]) if arguments.folder else []
    if spaces:
        replay_all(spaces, arguments.seeds, arguments.trials)
        return
    with tempfile.TemporaryDirectory() as default:
        tune_on_gpu(arguments.folder or Path(default))


if __name__ == "__main__":
    main()
