"""Intervals and verdicts for short kernels, on constructed readings from fine and coarse clocks."""

from dataclasses import replace

import numpy as np
import pytest
from support import H100, plan, result

from pipeline.results.comparison import Change, compare
from pipeline.results.duels import Duel, confirmed, is_settled
from pipeline.results.ranking import rank
from pipeline.results.record import Outcome
from pipeline.trial.summary import summarise

FINE, COARSE = 32e-6, 1.024e-3
EVENTS_MS, EMPTY_MS = 0.0044, 0.0008
PLACEMENT_MS = 1.2e-4  # for each side of a duel, which makes rounds scatter as on an H100


def readings(rng, true_ms, tick_ms, count=200):
    """Times as the stopwatch makes them: two events' ticks apart, less the median of an empty kernel's."""

    def between_events(duration, count):
        start = rng.uniform(0, tick_ms, count)
        return np.floor((start + EVENTS_MS + duration + rng.normal(0, 3e-5, count)) / tick_ms) * tick_ms

    return between_events(true_ms, count) - np.median(between_events(EMPTY_MS, 25)) + EMPTY_MS


@pytest.fixture
def measure():
    (trial,), usual, rng = plan("kernel=naive_gemm size=8"), result("a", 1), np.random.default_rng(0)

    def measure(true_ms, tick_ms, baseline_ms=None):
        outcome = Outcome(metrics={"tick_ms": tick_ms} if tick_ms == COARSE else {})
        columns = [readings(rng, time, tick_ms) for time in filter(None, (true_ms, baseline_ms))]
        summarise(outcome, np.column_stack(columns), trial.plan, H100, trial.settings)
        return replace(usual, metrics=outcome.metrics, flags=outcome.flags)

    return measure


TIMES = np.linspace(0.005, 0.02, 100)


def test_a_coarse_clocks_intervals_hold_the_true_time_and_ratio(measure):
    for true_ms in TIMES:
        found = measure(true_ms, COARSE, baseline_ms=1.05 * true_ms)
        assert found.metrics["time_low_ms"] <= true_ms <= found.metrics["time_high_ms"]
        assert found.metrics["vs_baseline_low"] <= 1.05 <= found.metrics["vs_baseline_high"]
        assert "coarse clock" in found.flag_names
    assert not measure(1, COARSE).flags


def test_a_coarse_clock_still_tells_which_of_two_kernels_is_faster(measure):
    ratios = [measure(time, COARSE, baseline_ms=time + 0.3 * COARSE).metrics["vs_baseline"] for time in TIMES]
    assert np.mean(np.greater(ratios, 1)) > 0.95


@pytest.mark.parametrize(("change", "false_verdicts"), [(1.01, {"slower", "faster"}), (1.05, {"same", "faster"})])
def test_a_coarse_clock_leaves_a_change_undecided_rather_than_misjudged(measure, change, false_verdicts):
    found = {compare([measure(time, COARSE)], [measure(time * change, COARSE)], 0.025)[0].verdict for time in TIMES}
    assert not found & false_verdicts


def two_duels(rng, made, change, tick_ms, placement_ms):
    for _ in range(2):
        times = (made.metrics["time_ms"] * each + rng.normal(0, placement_ms) for each in (1, change))
        old, new = (readings(rng, time, tick_ms) for time in times)
        new[0] *= 50  # something else had the card
        yield Duel.of(made, old, new)


def settle(rng, time_ms, change, tick_ms=FINE, placement_ms=PLACEMENT_MS):
    """The verdict, and the rounds that it took."""
    made = result("a", time_ms, metrics={"tick_ms": tick_ms if tick_ms == COARSE else 0})
    duels = []
    while True:
        duels += two_duels(rng, made, change, tick_ms, placement_ms)
        found = confirmed(Change(made, made, "undecided"), duels, 4, 0.025)
        if is_settled(found, duels):
            return found.verdict, len(duels) // 2


@pytest.mark.parametrize(("time_ms", "tick_ms"), [(0.005, FINE), (0.02, FINE), (0.05, COARSE)])
def test_duels_catch_five_percent_and_pass_an_unchanged_kernel(time_ms, tick_ms):
    rng = np.random.default_rng(0)
    assert {settle(rng, time_ms, 1.05, tick_ms, 0.003 * time_ms)[0] for _ in range(10)} == {"slower"}
    assert {settle(rng, time_ms, 1, tick_ms, 0.003 * time_ms)[0] for _ in range(10)} == {"same"}


@pytest.mark.parametrize(("time_ms", "tick_ms"), [(0.005, FINE), (0.02, FINE), (0.05, COARSE)])
def test_duels_that_scatter_as_on_a_card_are_right_19_times_in_20(time_ms, tick_ms):
    rng = np.random.default_rng(0)
    slowed, unchanged = ([settle(rng, time_ms, change, tick_ms)[0] for _ in range(40)] for change in (1.05, 1))
    assert slowed.count("slower") >= 38 and unchanged.count("same") >= 38 and "slower" not in unchanged


@pytest.mark.parametrize("time_ms", [0.005, 1])
def test_duels_that_disagree_decide_nothing(time_ms):
    rng, made = np.random.default_rng(0), result("a", time_ms)
    for _ in range(10):
        duels = [duel for _ in range(6) for duel in two_duels(rng, made, 1.02, FINE, 0.03 * time_ms)]
        assert confirmed(Change(made, made, "undecided"), duels, 4, 0.025).verdict == "undecided"


def test_a_change_at_the_threshold_is_timed_only_until_its_interval_is_fine():
    rng = np.random.default_rng(0)
    assert settle(rng, 1, 1.025) == ("undecided", 6)
    assert settle(rng, 0.005, 1.025, COARSE, placement_ms=2 * PLACEMENT_MS) == ("undecided", 32)


def test_short_kernels_that_differ_only_as_placement_does_are_not_told_apart():
    first, second, slower = result("a", 0.005), result("b", 0.0052), result("c", 0.0056)
    assert [place.rank for place in rank([first, second, slower])] == [1, 1, 3]
    assert compare([first], [result("a", 0.0054)], 0.025)[0].verdict == "undecided"


def test_what_a_place_favours_cancels_within_a_round():
    made = result("a", 0.005)
    duels = [Duel(0.05 + favour, 0.01, 0.008, 0) for favour in (0.03, -0.03, 0.03, -0.03)]
    verdicts = [confirmed(Change(made, made, "undecided"), duels[:count], 4, 0.025).verdict for count in (2, 4)]
    assert verdicts == ["undecided", "slower"]
