"""The cost models behind default tilings and the `auto` kernels, against timings recorded on an H100."""

import runpy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import ROOT, plan

from benchmarks import hopper_rule, refit
from pipeline.schema.dtypes import DTYPES

FAMILIES = pytest.mark.parametrize("family", [refit.GEMM, refit.SOFTMAX], ids=lambda family: family.name)


@cache
def timings(name):
    return refit.timings({"gemm": refit.GEMM, "softmax": refit.SOFTMAX}[name])


def committed(family):
    return runpy.run_path(family.fitted_path)["FITTED"]


@FAMILIES
def test_the_committed_constants_are_what_a_refit_gives(family):
    fitted = refit.fit(family, timings(family.name))
    assert fitted.keys() == committed(family).keys()
    for model, constants in committed(family).items():
        assert constants == pytest.approx(fitted[model], rel=0.05), model


@pytest.mark.parametrize(
    ("family", "among"),
    [(refit.GEMM, ["problem"]), (refit.GEMM, ["problem", "kernel"]), (refit.SOFTMAX, ["problem"])],
    ids=["auto_gemm", "default tilings", "auto_softmax"],
)
def test_choices_are_close_to_the_fastest_recorded(family, among):
    found = refit.regrets(family, timings(family.name), committed(family), among)
    assert len(found) > 100
    assert np.exp(np.log(found.regret).mean()) < 1.03
    assert (found.regret <= 1.05).mean() > 0.8
    assert found.regret.max() < 1.5


@pytest.mark.parametrize(
    ("kernel", "dtype", "size"),
    [
        *(
            ("auto_gemm", dtype, size)
            for dtype in ("fp32", "fp64")
            for size in ("256", "512", "64x4096x4096", "256x256x16384")
        ),
        ("auto_gemm", "fp32", "1024"),
        ("mma_gemm", "bf16", "4096"),
        ("register_gemm", "fp32", "4096"),
        ("dmma_gemm", "fp64", "4096"),
        ("dmma_gemm", "fp64", "3000x1000x2000"),
        *(("auto_softmax", "bf16", size) for size in ("1000000x10", "200003x333", "4096x4097")),
    ],
)
def test_published_problems_are_planned_within_5_percent_of_the_fastest_recorded(kernel, dtype, size):
    (trial,) = plan(f"kernel={kernel} dtype={dtype} size={size}")
    planned, problem = trial.plan, trial.plan.problem
    table = timings(problem.op)

    def matching(rows, values):
        columns = [name for name in values if name in rows]
        return rows[(rows[columns] == [values[name] for name in columns]).all(axis=1)]

    rows = matching(table, {"dtype": dtype, **problem.arguments} | ({} if planned.ran else {"kernel": kernel}))
    chosen = matching(rows, {"kernel": planned.ran or kernel, **(planned.ran_params or planned.params)})
    assert len(chosen) == 1
    assert chosen.microseconds.iloc[0] <= 1.05 * rows.microseconds.min()


def test_the_hopper_rule_chooses_tilings_close_to_the_fastest_recorded():
    found = hopper_rule.losses(pd.read_csv(hopper_rule.TIMINGS), hopper_rule.cost.H100)
    assert len(found) > 150
    assert np.exp(np.log(found).mean()) < 1.025 and (found <= 1.05).mean() > 0.8 and found.max() < 1.3


def test_the_hopper_rule_takes_stream_k_only_where_it_pays():
    table = pd.read_csv(hopper_rule.TIMINGS)
    table["estimate"] = hopper_rule.cost.estimate(hopper_rule.demands(table))

    def choices(rows):
        problem = ["dtype", "layout", "size"]
        return rows.loc[rows.groupby(problem).estimate.idxmin()].set_index(problem)

    chosen, without = choices(table), choices(table[~table.stream_k])
    ratios = (chosen.time_us / without.time_us)[chosen.stream_k]
    assert len(ratios) >= 5 and np.exp(np.log(ratios).mean()) < 0.98 and ratios.max() < 1.05


def test_auto_gemm_takes_a_hopper_kernel_where_that_was_faster():
    choose, regrets = runpy.run_path(ROOT / "kernels" / "gemm" / "auto.py")["choose"], []
    for (dtype, m, n, k, layout), rows in pd.read_csv(refit.AUTO.timings_path).groupby(refit.AUTO.problem):
        is_hopper = ~rows.kernel.isin(refit.default_tilings.BLOCKS)
        takes_hopper = choose(DTYPES[dtype], m, n, k, layout, *refit.CARD) == rows.kernel[is_hopper].item()
        regrets.append(rows.microseconds[is_hopper == takes_hopper].item() / rows.microseconds.min())
    assert len(regrets) > 50
    assert np.mean(np.array(regrets) <= 1.05) > 0.85 and max(regrets) < 1.3


@pytest.mark.gpu
@pytest.mark.usefixtures("hopper")
def test_recording_times_the_hopper_rules_tilings_again():
    table = pd.read_csv(hopper_rule.TIMINGS).head(3)
    recorded = hopper_rule.record(table)
    pd.testing.assert_frame_equal(recorded.drop(columns="time_us"), table.drop(columns="time_us"), check_dtype=False)
    assert (recorded.time_us > 0).all()


@pytest.mark.slow
def test_recording_times_every_candidate():
    table = timings("softmax").query("dtype == 'fp32' and rows == 131072 and cols == 1").assign(rows=40)
    recorded = refit.record(refit.SOFTMAX, table)
    assert list(recorded.columns) == list(table.columns[:-3])
    assert sorted(recorded.rounds) == sorted(table.rounds) and (recorded.microseconds > 0).all()
