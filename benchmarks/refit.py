"""Fits the cost models that choose default tilings and the `auto` kernels: python -m benchmarks.refit [--record]

It reads benchmarks/timings/, rewrites the files named *_fitted.py under kernels/, and prints how much slower
the models' choices are than the fastest recorded. With --record it first times every candidate again, on this GPU.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import pipeline
from pipeline.devices.architectures import nominal_target

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "kernels" / "gemm"), str(ROOT / "kernels" / "softmax")]

import auto_costs  # noqa: E402
import default_tilings  # noqa: E402
import gemm_costs  # noqa: E402
import softmax_costs  # noqa: E402
from tilings import Product, Tiling  # noqa: E402

# The card that the timings are from. Name another before recording on one.
_TARGET = nominal_target("sm_90")
CARD = (_TARGET.sms, _TARGET.max_shared, _TARGET.capability)
_FOLDS = 4


class Family(NamedTuple):
    """An operation's recorded timings, and the model that is fitted to them."""

    name: str
    costs: Any  # the module with its Constants, Work and nanoseconds
    problem: list[str]  # the columns that make up a problem
    work_of: Callable[[Any], Any]  # from a row
    model_of: Callable[[Any], str]  # the name of a row's constants
    start: Any  # plausible constants, which those that the timings say little about stay near
    candidates: Callable[[Any, set[str]], Iterable[dict[str, Any]]]  # for a problem, and the kernels recorded for it

    @property
    def timings_path(self) -> Path:
        return ROOT / "benchmarks" / "timings" / f"{self.name}.csv"

    @property
    def fitted_path(self) -> Path:
        return Path(self.costs.__file__).with_name(f"{self.name}_fitted.py")


def _product(row: Any) -> Product:
    return Product(row.dtype, row.m, row.n, row.k, row.layout, *CARD)


def _rows(row: Any) -> softmax_costs.Rows:
    return softmax_costs.Rows(row.dtype, row.rows, row.cols, *CARD)


def _fields(kind: Any, row: Any) -> Any:
    return kind(*(getattr(row, name) for name in kind._fields))


def _gemm_candidates(row: Any, kernels: set[str]) -> Iterable[dict[str, Any]]:
    for kernel in sorted(kernels):
        for tiling in default_tilings.candidates(kernel, _product(row), {}):
            yield {"kernel": kernel, **tiling._asdict()}


GEMM = Family(
    "gemm",
    gemm_costs,
    ["dtype", "m", "n", "k", "layout"],
    lambda row: gemm_costs.work_of(row.kernel, _fields(Tiling, row), _product(row)),
    lambda row: default_tilings.model_of(row.kernel, row.dtype),
    gemm_costs.Constants(
        launch=700, multiply=8, fetch=10, wide_copy=4, narrow_copy=8, looped_copy=20, barrier=20,
        stall=0.2, latency=650, l2=1.2, dram=0.35, dram_write=0.35, straddle=0.1, block=900, store=10, merge=10,
        second_step=1500, partials=0.35, part=20,
    ),
    _gemm_candidates,
)  # fmt: skip
SOFTMAX = Family(
    "softmax",
    softmax_costs,
    ["dtype", "rows", "cols"],
    lambda row: softmax_costs.work_of(_fields(softmax_costs.Way, row), _rows(row)),
    lambda row: str(row.kernel),
    softmax_costs.Constants(
        launch=1300, chain=20, element=1.5, collision=1, row=10, edge=10, block=20, dram=0.32, alone=0.2
    ),
    lambda row, _: (way._asdict() for way in softmax_costs.ways(_rows(row))),
)
# Each problem has its Hopper kernel and the best of the others, with default parameters.
AUTO = Family(
    "auto",
    auto_costs,
    GEMM.problem,
    lambda row: auto_costs.work_of(row.kernel, _product(row)),
    lambda row: auto_costs.model_of(row.kernel, row.dtype),
    auto_costs.Constants(start=200, loop=1, writing=0.4, step=2000, passes=0.37),
    lambda _, kernels: ({"kernel": kernel} for kernel in sorted(kernels)),
)


def timings(family: Family) -> pd.DataFrame:
    """The recorded rows, each with its problem's number, its model's name and its Work."""
    table = pd.read_csv(family.timings_path)
    rows = list(table.itertuples())
    return table.assign(
        problem=table.groupby(family.problem).ngroup(),
        model=[family.model_of(row) for row in rows],
        work=[family.work_of(row) for row in rows],
    )


def _estimates(family: Family, rows: pd.DataFrame) -> Callable[[Any], np.ndarray]:
    """From constants to these rows' microseconds."""
    work = family.costs.Work(*np.array(rows.work.tolist(), float).T)
    return lambda constants: family.costs.nanoseconds(work, constants) / 1000


def _fit_one(family: Family, rows: pd.DataFrame) -> Any:
    """Least squares on logarithms. The order of a problem's fastest rows matters most, so those weigh most."""
    estimates, start = _estimates(family, rows), np.log(family.start)
    times, problems = rows.microseconds.to_numpy(), pd.factorize(rows.problem)[0]
    weights = (rows.groupby("problem").microseconds.transform("min").to_numpy() / times) ** 2

    def residuals(logarithms: np.ndarray) -> np.ndarray:
        errors = np.log(estimates(family.costs.Constants(*np.exp(logarithms))) / times)
        shared = (np.bincount(problems, errors * weights) / np.bincount(problems, weights))[problems]
        # An error that all of a problem's rows share leaves their order alone, and counts for half.
        return np.concatenate([weights * (errors - shared / 2), 0.03 * (logarithms - start)])

    found = least_squares(residuals, start, loss="soft_l1", f_scale=0.05).x
    return family.costs.Constants(*(float(f"{value:.3g}") for value in np.exp(found)))


def fit(family: Family, table: pd.DataFrame) -> dict[str, Any]:
    return {str(model): _fit_one(family, rows) for model, rows in table.groupby("model")}


def regrets(family: Family, table: pd.DataFrame, fitted: dict[str, Any], among: list[str]) -> pd.DataFrame:
    """For each group of rows that agree in `among`, the one with the least estimate, and the fastest time."""
    parts = [
        rows.assign(estimate=_estimates(family, rows)(fitted[str(model)])) for model, rows in table.groupby("model")
    ]
    table = pd.concat(parts)
    table["fastest"] = table.groupby(among).microseconds.transform("min")
    chosen = table.loc[table.groupby(among).estimate.idxmin()]
    return chosen.assign(regret=chosen.microseconds / chosen.fastest)


def _held_out(family: Family, table: pd.DataFrame) -> pd.DataFrame:
    """The regrets on each quarter of the problems, with constants that were fitted to the other three."""
    folds = [table.problem % _FOLDS == fold for fold in range(_FOLDS)]
    return pd.concat(regrets(family, table[held], fit(family, table[~held]), ["problem"]) for held in folds)


def _summary(found: pd.DataFrame) -> str:
    mean, close = np.exp(np.log(found.regret).mean()), (found.regret <= 1.05).sum()
    return f"geometric mean {mean:.3f}, worst {found.regret.max():.2f}, {close} of {len(found)} within 5%"


def _write(family: Family, fitted: dict[str, Any]) -> None:
    lines = [f'"""Written by `python -m benchmarks.refit`, from benchmarks/timings/{family.name}.csv."""', ""]
    lines += [f"from {family.name}_costs import Constants", "", "FITTED = {"]
    for model, constants in fitted.items():
        values = [f"        {name}={value:g}," for name, value in constants._asdict().items()]
        lines += [f'    "{model}": Constants(', *values, "    ),"]
    family.fitted_path.write_text("\n".join([*lines, "}", ""]), encoding="utf-8")


def _parameters(candidate: dict[str, Any]) -> dict[str, Any]:
    """A candidate in the words of its kernel's YAML."""
    unnamed = {
        "register_gemm": {"warp_m", "warp_n"},
        "tf32_gemm": {"tile_k", "warp_n"},
        "tf32_wgmma_gemm": {"tile_k", "warp_m", "warp_n"},
    }.get(candidate["kernel"], set())
    named = {name: value for name, value in candidate.items() if value and name not in unnamed}
    has_thread_n = candidate["kernel"] == "register_gemm" and "warp_n" in candidate
    return named | ({"thread_n": candidate["warp_n"] // 8} if has_thread_n else {})


def _microseconds(keys: dict[str, Any]) -> float | None:
    """Nothing if the trial failed, or if the kernel handed the problem to another."""
    with tempfile.TemporaryDirectory() as folder:
        found = pipeline.run(**keys, warmup=1, iterations=5, out=folder, tracking={"uri": "none"}).iloc[0]
    return round(1000 * found.time_ms, 2) if found.status == "ok" and found.ran == found.kernel else None


def record(family: Family, table: pd.DataFrame) -> pd.DataFrame:
    """Times every candidate for each of the table's problems."""
    recorded = []
    for _, rows in table.groupby(family.problem):
        row = next(rows.itertuples())
        problem = {name: getattr(row, name) for name in family.problem}
        for candidate in family.candidates(row, set(rows.kernel)):
            recorded.append(problem | candidate | {"microseconds": _microseconds(problem | _parameters(candidate))})
    return pd.DataFrame(recorded).dropna()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="time every candidate again first")
    records = parser.parse_args().record
    for family in (GEMM, SOFTMAX, AUTO):
        if records:
            record(family, timings(family)).to_csv(family.timings_path, index=False)
        table = timings(family)
        fitted = fit(family, table)
        _write(family, fitted)
        print(f"{family.name}, {len(table)} timings: {_summary(regrets(family, table, fitted, ['problem']))}")
        print(f"  on problems held out of the fit: {_summary(_held_out(family, table))}")


if __name__ == "__main__":
    main()
