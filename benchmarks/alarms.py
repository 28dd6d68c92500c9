"""How often `compare` raises a false alarm, and how often it finds 5% more work: python -m benchmarks.alarms [FOLDER]

Each sweep is a fresh process with the default timing. Only one of its ten trials is slowed.
"""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

REPEATS = 20
GRIDS = [
    {"kernel": "wgmma_gemm", "dtype": "bf16", "size": 2048, "tile_n": [128, 256]},
    {"kernel": ["mma_gemm", "cublas_gemm"], "dtype": "bf16", "size": 2048},
    {"kernel": ["tiled_gemm", "register_gemm", "split_gemm"], "dtype": "fp32", "size": 1024},
    {"kernel": ["warp_softmax", "block_softmax"], "size": "2048x1024"},
    {"kernel": "churn/churn.yaml"},
]


def pipeline(scratch: Path, words: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pipeline", *words.split(), "tracking.uri=none"]
    return subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)


def sweep(scratch: Path, name: str, rounds: int) -> None:
    original = Path(__file__).resolve().parent / "churn"
    shutil.copytree(original, scratch / "churn", dirs_exist_ok=True)
    (scratch / "churn/churn.cu").write_text((original / "churn.cu").read_text().replace("2000", str(rounds)))
    done = pipeline(scratch, f"--config-dir . experiment=alarms device=cuda out={name}")
    if "10 ok" not in done.stdout:
        sys.exit(done.stdout + done.stderr)


def main(scratch: Path) -> None:
    (scratch / "experiment").mkdir(parents=True, exist_ok=True)
    (scratch / "experiment/alarms.yaml").write_text("# @package _global_\n" + yaml.safe_dump({"grids": GRIDS}))
    sweep(scratch, "same0", 2000)
    for repeat in range(1, REPEATS + 1):
        sweep(scratch, f"same{repeat}", 2000)
        sweep(scratch, f"slowed{repeat}", 2100)
    with ThreadPoolExecutor() as pool:
        for kind in ("same", "slowed"):
            commands = [f"compare same{repeat} {kind}{repeat + 1}" for repeat in range(REPEATS)]
            answers = list(pool.map(lambda words: pipeline(scratch, words), commands))
            verdicts = [line.split()[:2] for answer in answers for line in answer.stdout.splitlines()]
            alarms, planted = sum(answer.returncode == 3 for answer in answers), verdicts.count(["slower", "churn"])
            undecided = sum(verdict[:1] == ["undecided"] for verdict in verdicts)
            print(f"{kind}: {alarms} alarms in {REPEATS}, {planted} naming the slowed trial; {undecided} undecided")
    print(pipeline(scratch, "compare same0 slowed1 --confirm").stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as default:
        main(Path(sys.argv[1] if sys.argv[1:] else default).resolve())
