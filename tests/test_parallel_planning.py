"""A large sweep is planned by helper processes, with the same result."""

import os
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import H100, OFFLINE, command, results, saxpy

import pipeline
from pipeline.errors import UsageError
from pipeline.planning import parallel
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import SweepConfig, parse_axes
from pipeline.planning.expansion import plan_sweep


@pytest.fixture(autouse=True)
def every_sweep_is_large(monkeypatch):
    for name, value in {"BATCH": 2, "POINTS_FOR_A_HELPER": 2, "CORES": 2}.items():
        monkeypatch.setattr(parallel, name, value)


def points(words):
    catalogue = Catalogue()
    return SweepConfig(parse_axes(words.split(), catalogue), catalogue).points()


def with_rule(statement="pass", **changes):
    """saxpy with a rule that notes which process ran it."""
    Path("rule.py").write_text(
        "import os\n\ndef rule(n):\n"
        f"    open('planners', 'a').write(f'{{os.getpid()}} ')\n    {statement}\n    return {{}}\n"
    )
    return saxpy(derive="rule.py:rule", **changes)


def helpers():
    return set(map(int, Path("planners").read_text().split())) - {os.getpid()}


def test_helpers_give_the_same_trials_in_the_same_order():
    Path("shapes.csv").write_text("name,m,n,k\nthin,1,4096,3\nsquare,512,512,512\nwide,64,8192,1024\n")
    grid = points("kernel=auto_gemm,wgmma_gemm dtype=bf16,fp64 size=shapes.csv stages=4,4,40 baseline=cublas_gemm")
    shared, alone = parallel.plan_in_parallel(grid, H100), plan_sweep(grid, H100)
    assert shared.trials == alone.trials and shared.notices == alone.notices
    assert [trial.config for trial in shared.trials] == [trial.config for trial in alone.trials]
    assert len(alone.trials) == 24 and any(trial.plan.ran for trial in alone.trials)


def test_a_sweep_that_helpers_planned_runs_and_replays():
    words = f"{with_rule(require=['T is fp32'])} -m n=1,2,3,4,5 device=cpu {OFFLINE}"
    code, text = command(words)
    assert code == 0 and list(results().status) == ["ok"] * 5, text
    assert len(helpers()) == 2 and not any(map(psutil.pid_exists, helpers()))
    Path("rule.py").unlink()
    assert command(f"replay sweep/trials/{results().trial[4]} out=again tracking.uri=none")[0] == 0


def test_the_first_mistake_is_named_and_no_helper_is_left(capfd):
    with pytest.raises(UsageError, match=r"rule\(\) failed with AssertionError\(3\)"):
        parallel.plan_in_parallel(points(f"{with_rule('assert n < 3, n')} n=range(1,9)"), H100)
    assert helpers() and not any(map(psutil.pid_exists, helpers())) and "Traceback" not in capfd.readouterr().err


def test_a_helper_that_dies_costs_no_trial():
    kernel = with_rule(f"n == 4 and os.getpid() != {os.getpid()} and os._exit(9)")
    planned = parallel.plan_in_parallel(points(f"{kernel} n=range(1,12)"), H100)
    assert [trial.plan.problem.sizes["n"] for trial in planned.trials] == [*range(1, 12)] and len(helpers()) == 2


@pytest.mark.parametrize("x", ["x.npy", lambda shape: np.ones(shape)], ids=["file", "callable"])
def test_input_files_and_the_callers_objects_stay_in_this_process(x):
    np.save("x.npy", np.ones(8))
    kernel = with_rule().removeprefix("kernel=")
    sweep = {"size": 8, "alpha": [1, 2, 3, 4], "device": "cpu", "iterations": 1, "tracking": {"uri": "none"}}
    assert list(pipeline.run(kernel=kernel, inputs={"x": x}, **sweep).status) == ["ok"] * 4 and not helpers()
