"""What `tune` decides to run. A table of costs stands in for the card, so nothing is compiled or timed."""

import json
import time
from pathlib import Path

import pytest
from support import H100, OFFLINE, command, plan, results, saxpy

from pipeline.code.archive import store
from pipeline.code.snapshot import Snapshot
from pipeline.results.record import Outcome
from pipeline.sweep import executors
from pipeline.sweep.environment import Environment
from pipeline.sweep.executors.pool import Pool

WIDE = {"default": 1, "values": [*range(1, 1025)]}
ENVIRONMENT = Environment(H100, "host", {"gpu": "H100"}, {"gpu": "H100"}, ())


class Card:
    """`measure` gives a trial's time in ms, or its whole outcome."""

    def __init__(self):
        self.ran, self.measure = [], lambda trial: 1

    def open(self):
        return ENVIRONMENT

    def prepare(self, job): ...

    def close(self): ...

    def waits_for(self):
        return ""

    def run(self, job, folder, stored):
        self.ran.append(job.trial)
        store(job.trial.archive, Snapshot(), job.trial.origins, folder, stored)
        found = self.measure(job.trial)
        return job.result(found if isinstance(found, Outcome) else outcome(found), ENVIRONMENT, time.time())

    def screened(self, size=None):
        own = (trial.plan for trial in self.ran if trial.stage == "screening")
        return [plan.params for plan in own if size in (None, plan.problem.size)]


def outcome(time_ms, flags=(), **metrics):
    times = dict.fromkeys(("time_ms", "time_low_ms", "time_high_ms"), time_ms)
    return Outcome(metrics=times | {"samples": 9, "spread": 0, "gbps": 1, "error": 0, **metrics}, flags=list(flags))


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(executors, "start", lambda options, folder, *rest: Pool([card], folder, True, print))
    return card


def kernel(params, used=None, **changes):
    """saxpy with these parameters, of which those `used` reach the compiler."""
    defines = {name.upper(): name for name in (params if used is None else used)}
    return saxpy(params={"block": 64, **params}, step={"defines": defines}, **changes)


def choices(count):
    return {"default": 0, "values": [*range(count)]}


def winners():
    assert command("export sweep")[0] == 0
    return json.loads(Path("sweep/winners.json").read_text())["winners"]


def test_all_valid_configurations_of_a_sparse_billion_are_tried(card):
    words = kernel(dict.fromkeys("abc", WIDE), let={"area": "a * b"}, require=["area * c == 512"])
    code, text = command(f"tune {words} {OFFLINE}")
    assert code == 0 and "Tried 55 of 55." in text
    assert len({tuple(params.values()) for params in card.screened()}) == len(card.screened()) == 55


def test_a_dense_billion_starts_at_once_and_gets_better(card):
    card.measure = lambda trial: 1 + sum(abs(trial.plan.params[name] - 700) for name in "abc") / 1000
    code, text = command(f"tune {kernel(dict.fromkeys('abc', WIDE))} budget=1h trials=40 {OFFLINE}")
    assert code == 0 and "of 1,073,741,824 combinations" in text and len(card.screened()) == 40
    assert winners()[0]["time_ms"] < 1.3


def test_a_rule_may_shadow_a_name_that_require_uses(card):
    Path("rule.py").write_text("def rule(a):\n    return {'sms': 2 * a, 'half': a // 2}\n")
    words = kernel({"a": choices(8)}, derive="rule.py:rule", require=["sms < 10", "half > 0", "a != 3"])
    assert command(f"tune {words} {OFFLINE}")[0] == 0
    assert sorted(params["a"] for params in card.screened()) == [2, 4]


def test_a_trial_that_takes_seconds_is_waited_for(card):
    card.measure = lambda trial: time.sleep(1.5 if len(card.ran) == 1 else 0) or 1
    code, text = command(f"tune {kernel({'a': choices(2)})} {OFFLINE}")
    assert code == 0 and "Tried 2 of 2." in text and "Waiting for" not in text


def test_screening_prefers_nvrtc_and_the_final_has_the_sweeps_compiler(card):
    assert command(f"tune {kernel({'a': choices(2)})} {OFFLINE}")[0] == 0
    built = {(trial.stage, unit.compiler) for trial in card.ran for each in trial.plans for unit in each.units}
    assert built == {("screening", "nvrtc-or-nvcc"), ("final", "nvcc")}


def test_identical_plans_run_once(card):
    assert "Tried 3 of 3." in command(f"tune {kernel({'a': choices(3), 'b': choices(50)}, used='a')} {OFFLINE}")[1]
    assert sorted(params["a"] for params in card.screened()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("changes", "reason"), [({"require": ["a < 0"]}, "requires a < 0"), ({"arch": "sm_100"}, "needs")]
)
def test_where_nothing_can_run_the_reason_is_given_at_once(card, changes, reason):
    card.measure = lambda trial: Outcome("skipped", trial.plan.skip)
    code, text = command(f"tune {kernel(dict.fromkeys('abc', WIDE), **changes)} budget=1h {OFFLINE}")
    assert code == 1 and reason in text and list(results().status) == ["skipped"]


def test_each_shape_starts_from_the_nearest_winners_and_they_accumulate(card):
    card.measure = lambda trial: 1 + abs(trial.plan.params["a"] - (17 if trial.plan.problem.sizes["n"] < 999 else 5))
    words = f"tune {kernel({'a': choices(20)})} {OFFLINE}"
    assert command(f"{words} size=100,100000")[0] == 0 and card.screened("100000")[0]["a"] == 17
    assert command(f"{words} size=200,90000 trials=3")[0] == 0
    assert [[params["a"] for params in card.screened(size)] for size in ("200", "90000")] == [[17, 0, 5], [5, 0, 17]]
    assert {each["sizes"]["n"]: each["params"]["a"] for each in winners()} == {100: 17, 200: 17, 90000: 5, 100000: 5}


def test_a_winner_is_passed_on_whole_even_where_a_rule_went_beyond_the_values(card):
    Path("rule.py").write_text("def rule(n):\n    return {'a': n, 'b': n}\n")
    card.measure = lambda trial: 1 if trial.plan.params["a"] == 100 else 2
    words = kernel({"a": {"values": [1, 2]}, "b": {"values": [1, 2]}}, derive="rule.py:rule")
    assert command(f"tune {words} size=100,200 {OFFLINE}")[0] == 0
    assert [(params["a"], params["b"]) for params in card.screened("200")[:2]] == [(100, 100), (200, 200)]


def test_tuning_again_continues_the_screening_and_replaces_the_final(card):
    card.measure = lambda trial: 2 - trial.plan.params["a"] / 5
    words = f"tune {kernel({'a': choices(6)})} {OFFLINE}"
    assert command(f"{words} trials=1")[0] == 0 and winners()[0]["params"]["a"] == 0
    assert "Tried 6 of 6." in command(words)[1] and len(card.screened()) == 6
    assert list(results().query("stage == 'final'").a) == [5] and results().trial.is_unique


def test_an_earlier_failure_or_a_slower_kernel_costs_the_folder_nothing(card):
    card.measure = lambda trial: Outcome("wrong", "no") if trial.plan.params["a"] == 1 else len(trial.plan.kernel)
    assert command(f"tune {kernel({'a': choices(2)})} {OFFLINE}")[0] == 1
    Path("slower_one.yaml").write_text(Path("saxpy.yaml").read_text())
    assert command(f"tune kernel=slower_one.yaml a=0 {OFFLINE}")[0] == 0
    assert [each["kernel"] for each in winners()] == ["saxpy"] and set(results().kernel) == {"saxpy", "slower_one"}


def test_a_doubted_configuration_wins_neither_the_screening_nor_the_final(card):
    def measure(trial):
        is_doubted = trial.plan.params["a"] == (1 if trial.stage == "screening" else 2)
        return outcome([3, 0.1, 1, 2][trial.plan.params["a"]], ["above the limit: memory"] * is_doubted)

    card.measure = measure
    code, text = command(f"tune {kernel({'a': choices(4)})} {OFFLINE}")
    assert code == 0 and "2 doubted" in text and winners()[0]["params"]["a"] == 3
    assert list(results().query("stage == 'final'").a) == [2, 3]


def test_joules_decide_a_tuning_for_energy_and_the_fastest_joins_its_final(card):
    def measure(trial):
        time_ms, joules = [(1, 9), (2, 5), (3, 4), (4, 4.2), (5, 8)][trial.plan.params["a"]]
        return outcome(time_ms, **({"energy_j": joules} if trial.settings.energy else {}))

    card.measure = measure
    words = f"tune {kernel({'a': choices(5)})} {OFFLINE}"
    code, text = command(f"{words} objective=energy")
    assert code == 0 and "a=2, 3 ms, 4 J" in text and list(results().query("stage == 'final'").a) == [2, 3, 0]
    assert [(each["objective"], each["energy_j"]) for each in winners()] == [("energy", 4)]
    assert "the front" in Path("sweep/report.html").read_text()
    card.measure = lambda trial: outcome(1, ["no energy: this device has no energy counter"])
    assert "Leave out objective=energy" in command(f"{words} objective=energy size=5")[1]


def test_energy_is_refused_where_it_cannot_be_measured_and_a_kernel_keeps_the_name():
    assert "energy counter" in command(f"tune {saxpy()} device=cpu objective=energy {OFFLINE}")[1]
    assert "objective 'enrgy'" in command(f"tune {saxpy()} device=cpu objective=enrgy {OFFLINE}")[1]
    (trial,) = plan(f"{kernel({'objective': 1})} objective=7")
    assert (trial.plan.params["objective"], trial.objective) == (7, "time")


@pytest.mark.gpu
def test_a_tuning_for_energy_measures_it_in_every_stage():
    assert command(f"tune kernel=tiled_gemm size=1024 trials=2 objective=energy timing=quick {OFFLINE}")[0] == 0
    assert (results().energy_j > 0).all() and set(results().stage) == {"screening", "final"}
