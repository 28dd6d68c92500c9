"""How near `tune` comes to the exhaustive best in a fifth of the trials: python -m benchmarks.search [FOLDER]

Every winner is timed side by side with the exhaustive search's.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from pipeline.results.folder import Sweep, SweepFolder
from pipeline.results.ranking import best_of_each
from pipeline.results.record import Result, pairs

KERNEL = Path(__file__).resolve().parents[1] / "examples" / "conv2d" / "conv2d.yaml"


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


def main(scratch: Path) -> None:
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as default:
        main(Path(sys.argv[1] if sys.argv[1:] else default))
