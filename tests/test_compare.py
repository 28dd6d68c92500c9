"""`compare`, and the nightly recipes that gate on it."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from support import ENVIRONMENT, EXAMPLES, H100, OFFLINE, cli, command, plan, python_kernel, result, stored_sweep

from pipeline.devices.discovery import driver_is_installed
from pipeline.planning.catalogue import Catalogue
from pipeline.results.comparison import compare

NIGHTLY = EXAMPLES / "nightly"


def verdicts(base, new):
    return [change.verdict for change in compare(base, new, 0.025)]


@pytest.mark.parametrize(
    ("new", "verdict", "code"),
    [
        ([result("a", 1.005)], "same", 0),
        ([result("a", 1.05)], "slower", 3),
        ([result("a", 0.95)], "faster", 0),
        ([result("a", 1.027)], "undecided", 0),
        ([result("a", 1.05, width=0.06)], "undecided", 0),
        ([result("a", 1, status="wrong", reason="planted")], "broken", 3),
        ([result("a", 1, status="skipped")], "missing", 3),
        ([result("a", 1, params={"tile": 99})], "missing", 3),
    ],
)
def test_each_verdict_has_its_exit_code(new, verdict, code):
    stored_sweep("base", [result("a", 1), result("never", 1, status="wrong")])
    stored_sweep("new", [*new, result("never", 1, status="wrong")])
    answer, text = command("compare base new")
    assert answer == code and f"1 {verdict}" in text.rpartition("\n\n")[2] and "never" not in text


def test_the_threshold_can_be_set():
    stored_sweep("base", [result("a", 1)])
    stored_sweep("new", [result("a", 1.05)])
    assert "+5.0%" in command("compare base new")[1] and command("compare base new threshold=10%")[0] == 0


@pytest.mark.parametrize(
    "change", [{"device": "H200"}, {"cache": "warm"}, {"timing": "quick"}, {"protocol": "iterations=9"}]
)
def test_other_cards_and_protocols_are_refused_unless_forced(change):
    stored_sweep("base", [result("a", 1, protocol="iterations=3")])
    stored_sweep("new", [result("a", 2, **{"protocol": "iterations=3"} | change)])
    code, text = command("compare base new")
    assert code == 2 and str(*change.values()) in text and command("compare base new --force")[0] == 3


def test_conditions_pair_with_their_like_in_any_order():
    cold, warm = result("a", 2), result("a", 1, cache="warm")
    assert verdicts([cold, warm], [warm, cold]) == ["same", "same"] and verdicts([cold, warm], [warm]) == [
        "same",
        "missing",
    ]


def test_noise_between_processes_and_many_comparisons_raise_no_alarm():
    rng, usual = np.random.default_rng(0), result("a", 1)

    def night():
        return [
            replace(usual, params={"n": n}, metrics=usual.metrics | {"time_ms": 1 + rng.normal(0, 0.006)})
            for n in range(1000)
        ]

    assert "slower" not in verdicts(night(), night())
    assert verdicts([usual], [result("a", 1.037)]) == ["slower"]
    assert verdicts([usual] * 1000, [result("a", 1.037)] * 1000)[0] == "undecided"


def test_previous_and_latest_are_sweeps_of_one_experiment():
    nights = [("nightly", "sweep", 1), ("nightly", "sweep", 2), ("other", "sweep", 5), ("nightly", "replay", 2)]
    for day, (experiment, kind, time) in enumerate(nights):
        stored_sweep(f"outputs/day{day}", [result("a", time)], started=day, experiment=experiment, kind=kind)
    code, text = command("compare previous latest experiment=nightly")
    assert code == 3 and "Base: outputs/day0\nNew:  outputs/day1" in text
    stored_sweep("outputs/duel", [result("a", 9)], started=9, experiment="nightly", kind="confirm")
    assert "outputs/day3/report.html" in command("report latest")[1]
    assert "no previous sweep of other" in command("compare previous latest")[1]


def test_confirm_rebuilds_both_sides_and_keeps_only_the_true_regression():
    """Trial 0 was slow only while the machine was busy; trial 1 has slower code."""
    busy = "time.sleep(0.004 + 0.008 * (Path('busy').exists() and number == 0) + {} * number)"
    assert (
        command(f"{python_kernel(busy.format(0))} -m number=0,1 {OFFLINE} iterations=8 timing=quick out=base")[0] == 0
    )
    Path("busy").touch()
    kernel = python_kernel(busy.format(0.008))
    assert cli(f"{kernel} -m number=0,1 {OFFLINE} iterations=8 timing=quick out=new").returncode == 0
    for path in ("busy", "host.py", "host.yaml"):
        Path(path).unlink()
    assert "2 slower" in command("compare base new")[1]
    code, text = command("compare base new --confirm threshold=20 tracking.uri=none")
    assert code == 3 and "1 slower, 1 same" in text and "number=1" in text.partition("\nslower")[2].splitlines()[0]


def test_the_nightly_experiment_runs_every_fast_kernel():
    trials = plan("experiment=nightly", H100)
    slow = {"naive_gemm", "tiled_gemm", "numpy_gemm", "cupy_gemm", "naive_softmax", "torch_softmax"}
    assert {trial.plan.kernel for trial in trials} == set(Catalogue().names("kernel")) - slow
    assert not any(trial.plan.skip for trial in trials)


def night(*words):
    environment = os.environ | ENVIRONMENT | {"PYTHON": sys.executable, "MLFLOW_TRACKING_URI": "none"}
    return subprocess.run([NIGHTLY / "nightly.sh", *words], env=environment, capture_output=True, text=True)


def test_a_night_declines_to_overlap_and_never_emulates():
    Path("outputs").mkdir()
    with FileLock("outputs/.nightly.lock"):
        assert night().returncode == 75
    if not driver_is_installed():
        done = night()
        assert done.returncode == 2 and "no NVIDIA driver" in done.stderr


@pytest.mark.slow
def test_a_night_is_gated_on_the_last_good_one():
    codes = []
    for seconds in (0.004, 0.016, 0.017):
        words = f"experiment=null {python_kernel(f'time.sleep({seconds})')} timing=quick"
        codes.append(night(*words.split()).returncode)
    assert codes == [0, 3, 3]


@pytest.mark.parametrize(
    "linter",
    [
        "shellcheck nightly.sh",
        "crontab -n crontab",
        "systemd-analyze verify ./kernels-nightly.service ./kernels-nightly.timer",
        "actionlint workflow.yml",
    ],
)
def test_a_recipe_passes_its_own_linter(linter):
    if not shutil.which(linter.split()[0]):
        pytest.skip(f"needs {linter.split()[0]}")
    done = subprocess.run(linter.split(), cwd=NIGHTLY, capture_output=True, text=True)
    assert done.returncode == 0 and "kernels-nightly" not in done.stderr, done.stdout + done.stderr
