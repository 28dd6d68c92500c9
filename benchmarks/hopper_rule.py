"""Fits the cost model of the Hopper loop: python -m benchmarks.hopper_rule [--record]

It reads benchmarks/timings/wgmma_gemm.csv, rewrites the constants in kernels/gemm/hopper/cost.py, and prints how much
slower the model's choices are than the fastest recorded. With --record it first times those tilings again, on this GPU.
"""

import argparse
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.optimize import least_squares

import pipeline
from kernels.gemm.hopper import cost
from kernels.gemm.hopper.geometry import plain_loop
from kernels.gemm.hopper.tiling import Tiling
from pipeline.devices.architectures import nominal_target
from pipeline.schema.dtypes import DTYPES

TIMINGS = Path(__file__).parent / "timings" / "wgmma_gemm.csv"
_SMS = nominal_target("sm_90").sms  # of the card that the timings are from
_PROBLEM, _PARAMETERS = ["dtype", "layout", "size"], [*Tiling._fields, "stages"]


def record(timings: pd.DataFrame) -> pd.DataFrame:
    """The same problems and tilings, with new times."""
    experiment = {"kernel": "wgmma_gemm", "grids": timings[_PROBLEM + _PARAMETERS].to_dict("records")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "hopper_rule.yaml"
        path.write_text("# @package _global_\n" + yaml.safe_dump(experiment))
        rows = pipeline.run(experiment=str(path), warmup=3, iterations=9, tracking={"uri": "none"})
    rows = rows[rows.status == "ok"]
    return rows[_PROBLEM + _PARAMETERS].assign(time_us=(1e3 * rows.time_ms).round(2))


def demands(timings: pd.DataFrame) -> cost.Demand:
    def of(row: Any) -> cost.Demand:
        m, n, k = map(int, row.size.split("x"))
        tiling = Tiling(*(getattr(row, name) for name in Tiling._fields))
        return cost.demand(tiling, row.stages, plain_loop(DTYPES[row.dtype], m, n, k, row.layout == "nn"), _SMS)

    return cost.stacked([of(row) for row in timings.itertuples()])


def fit(timings: pd.DataFrame) -> cost.Constants:
    """Least squares on the logarithms. Fast tilings count most, and so does what each problem loses by its choice."""
    asked, problem = demands(timings), timings.groupby(_PROBLEM).ngroup().to_numpy()
    times = 1e3 * timings.time_us.to_numpy()
    behind = np.log(timings.time_us / timings.groupby(_PROBLEM).time_us.transform("min")).to_numpy()
    weights, start = np.exp(-4 * behind), np.log(cost.H100)
    # Stream-K needs a workspace, and its time is harder to foresee, so a loss by it counts double.
    regrets = behind * (1 + timings.stream_k.to_numpy())

    def per_problem(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(problem, weights * values) / np.bincount(problem, weights)

    def residuals(logarithms: np.ndarray) -> np.ndarray:
        estimates = cost.estimate(asked, cost.Constants(*np.exp(logarithms)))
        errors = np.log(estimates / times)
        misfits = (errors - 0.7 * per_problem(errors, weights)[problem]) * np.sqrt(weights)
        # A hard choice has no gradient. So each tiling has odds, which fall by e for each 1% of its estimate.
        odds = (pd.Series(estimates).groupby(problem).transform("min").to_numpy() / estimates) ** 100
        # The last part holds a constant in place where the timings say nothing about it.
        return np.concatenate([misfits, 12 * per_problem(regrets, odds), 0.05 * (logarithms - start)])

    found = least_squares(residuals, start, loss="soft_l1", f_scale=0.03, max_nfev=40)
    return cost.Constants(*np.exp(found.x))


def losses(timings: pd.DataFrame, constants: cost.Constants) -> pd.Series:
    """For each problem, the time of the tiling that the model chooses among those recorded, over the least."""
    problems = timings.assign(estimate=cost.estimate(demands(timings), constants)).groupby(_PROBLEM)
    return timings.time_us[problems.estimate.idxmin()].to_numpy() / problems.time_us.min()


def _summary(found: pd.Series) -> str:
    mean, most = np.exp(np.log(found).mean()) - 1, found.max() - 1
    return f"{len(found)} problems, {mean:.1%} slower than the best (geometric mean), at most {most:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="time the tilings again first")
    if parser.parse_args().record:
        record(pd.read_csv(TIMINGS)).to_csv(TIMINGS, index=False)
    timings = pd.read_csv(TIMINGS)
    constants, source = fit(timings), Path(cost.__file__)
    text = source.read_text()
    for name, value in constants._asdict().items():
        text = re.sub(rf"(?m)^(    {name}: float = )\S+", rf"\g<1>{float(f'{value:.3g}'):g}", text)
    source.write_text(text)
    # The fit starts from constants that have seen all these problems, so none of them can serve as a held-out test.
    print("Fitted:", _summary(losses(timings, constants)))


if __name__ == "__main__":
    main()
