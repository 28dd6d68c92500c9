"""Measures the figures in docs/method.md. On a GPU, from the checkout: python -m benchmarks.method [PART ...]"""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import yaml

from pipeline.code.files import CONF
from pipeline.results.folder import SweepFolder

HERE = Path(__file__).parent
SOFTMAX = "experiment=wide_softmax kernel=block_softmax block=128"


def sweep(words: str, prefix: Sequence[str] = ()) -> pd.DataFrame:
    """In a fresh process. Adds each trial's wall-clock `seconds`."""
    folder = SweepFolder(Path(tempfile.mkdtemp(prefix="method-")))
    command = [*prefix, sys.executable, "-m", "pipeline", "device=cuda", *words.split(), f"out={folder.path}"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    rows = pd.read_csv(folder.path / "results.csv")
    rows["seconds"] = [result.finished - result.started for result in map(folder.result, rows.trial) if result]
    return rows


def known_times() -> None:
    rows = sweep(f"kernel={HERE}/spin/spin.yaml -m microseconds=10,100,1000")
    print(f"On {rows.device[0]}")
    for known, time_ms in zip(rows.microseconds, rows.time_ms, strict=True):
        print(f"A spin of {known} us reads {time_ms * 1e3:.2f} us")


def repeatability() -> None:
    for words, column in ((SOFTMAX, "time_ms"), ("kernel=wgmma_gemm size=4096 baseline=cublas_gemm", "vs_baseline")):
        values = pd.Series([sweep(words)[column].iloc[-1] for _ in range(5)])
        print(f"{words}: {column} {values.round(5).tolist()}, range {values.max() / values.min() - 1:.2%}")


def tracing_and_profiler() -> None:
    rows = sweep(f"{SOFTMAX} -m trace.period_ms=0,2")
    untraced, traced = rows.time_ms
    print(f"Without NVML {untraced:.5f} ms, sampled every 2 ms {traced:.5f} ms: {traced / untraced - 1:+.2%}")
    with tempfile.NamedTemporaryFile("r") as log:
        options = "--clock-control none --csv --print-units base --metrics gpu__time_duration.sum -k block_softmax"
        sweep(f"{SOFTMAX} warmup=1 iterations=1", ["ncu", *options.split(), "--log-file", log.name])
        table = pd.read_csv(io.StringIO("".join(line for line in log if line.startswith('"'))), thousands=",")
    profiled = table["Metric Value"].median() / 1e6
    print(f"Nsight Compute {profiled:.5f} ms, the pipeline {untraced:.5f} ms: {untraced / profiled - 1:+.2%}")


def energy() -> None:
    rows = sweep("-m kernel=wgmma_gemm,block_softmax size=4096 energy=true")
    for kernel, counted, integrated in zip(rows.kernel, rows.energy_j, rows.energy_integrated_j, strict=True):
        print(f"{kernel}: {counted:.5f} J counted, {integrated:.5f} J integrated: {integrated / counted - 1:+.2%}")


def one_wrong_element() -> None:
    """A built-in kernel, followed by a step that spoils one element of its 16384-cubed product."""
    for name, dtype, amount in (("wgmma_gemm", "bf16", "fp32(k**0.5 / 30)"), ("limb_gemm", "int32", "fp32(1)")):
        kernel = yaml.safe_load((CONF / "kernel" / f"{name}.yaml").read_text())
        spoil = {"launch": f"{HERE.resolve()}/spoil.cu:spoil", "template": "Out", "grid": 1, "block": 1}
        kernel["steps"].append(spoil | {"args": f"c, int64(12345 * n + 6789), {amount}"})
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            yaml.safe_dump(kernel, file, sort_keys=False)
            file.flush()
            row = sweep(f"kernel={file.name} dtype={dtype} size=16384").iloc[0]
        print(f"{dtype}: {row.status} in {row.seconds:.1f} s: {row.reason}")


def cheats() -> None:
    """Kernels that would be timed at less than their cost, each beside its honest twin."""
    kernels = ",".join(map(str, sorted(HERE.glob("cheats/*.yaml"))))
    for row in sweep(f"-m kernel={kernels} cheats=0,1 size=2048 timing=quick").itertuples():
        print(f"{row.kernel} cheats={row.cheats}: {row.status}, {row.time_ms:.4g} ms, flags: {row.flags}")


PARTS = (known_times, repeatability, energy, one_wrong_element, cheats, tracing_and_profiler)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{store}/mlflow.db"
        for measure in PARTS:
            if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
                measure()
