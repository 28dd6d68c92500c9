"""How `tune` finds valid configurations, and chooses among them. Nothing here runs a trial."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from benchmarks.search import replay, replay_all
from pipeline.errors import Skip
from pipeline.schema.expressions import Scope
from pipeline.tuning.search import Search
from pipeline.tuning.space import Space

LET = {"area": "a * b"}
AXES = {"a": [8, -3, 0, 1, 2, 5, 12], "b": [1, 2, 3, 4, 6, 7, 16], "c": [0.5, 1.5, 4], "mode": ["x", "y"]}
NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "c", "n", "area", "2", "7", "(mode == 'x')"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [*(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "//", "%", "/")), "cdiv({}, {})", "min({}, {})"]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)
COMPARISONS = st.builds("{} {} {}".format, NUMBERS, st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), NUMBERS)
CONDITIONS = COMPARISONS | NUMBERS | st.builds("{} or not {}".format, COMPARISONS, NUMBERS)


def walk(axes, conditions):
    return Space(axes, conditions, Scope("test", {"n": 1024}, LET), seed=0).walk()


def holds(choice, conditions):
    try:
        return all(map(Scope("test", {"n": 1024, **choice}, LET).evaluate, conditions))
    except Skip:
        return False


@settings(max_examples=100)
@given(st.lists(CONDITIONS, min_size=1, max_size=2))
def test_a_walk_finds_exactly_what_trying_every_combination_finds(conditions):
    every = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]
    found = [tuple(choice.values()) for choice in walk(AXES, conditions) if choice]
    assert sorted(found) == sorted(tuple(choice.values()) for choice in every if holds(choice, conditions))


@pytest.mark.parametrize(
    ("condition", "count"), [("a * b * c == 4096", 82), ("n % (area * c) == 0", 286), ("a + b + c == 5", 6)]
)
def test_the_few_valid_ones_of_a_billion_are_all_found_in_few_steps(condition, count):
    steps = list(itertools.islice(walk(dict.fromkeys("abc", range(1, 1025)), [condition]), 20_000))
    assert len(steps) < 20_000 and len(list(filter(None, steps))) == count


def test_the_start_of_a_walk_is_spread_over_the_whole_space():
    found = filter(None, walk(dict.fromkeys("abc", range(1000)), ["a <= b"]))
    means = pd.DataFrame(itertools.islice(found, 1000)).mean()
    assert np.allclose(means, [333, 667, 500], atol=70)


def test_a_condition_on_a_name_that_only_a_plan_has_refutes_nothing():
    found = filter(None, walk({"a": [1, 2, 3], "b": [1, 2]}, ["derived > a", "b == 2"]))
    assert sorted((choice["a"], choice["b"]) for choice in found) == [(1, 2), (2, 2), (3, 2)]


def test_the_search_beats_chance_on_a_recorded_space():
    """The times are those of examples/conv2d on an H100."""
    space = pd.read_csv(ROOT / "tests" / "recorded" / "conv2d.csv")
    found = np.mean([replay(space, 50, seed)[-1] for seed in range(8)])
    times, rng = space.time_ms.to_numpy(), np.random.default_rng(0)
    by_chance = np.mean([times.min() / rng.choice(times, 50, replace=False).min() for _ in range(200)])
    assert len(space) >= 500 and 1 - found < (1 - by_chance) / 3


def test_neighbours_lead_the_search_to_the_best_of_a_billion():
    space = Space(dict.fromkeys("abcdefghi", range(1, 11)), [], Scope("test", {}, {}), seed=0)
    candidates, best = list(itertools.islice(space.walk(), 500)), math.inf
    search = Search(candidates, seed=0)
    for _ in range(120):
        index = search.ask()
        cost = 1 + sum(abs(value - 3) for value in candidates[index].values()) / 10
        search.tell(index, cost)
        if cost < best:
            best, more = cost, [each for each in space.neighbours(candidates[index]) if each not in candidates]
            candidates += more
            search.add(more)
    assert best <= 1.2  # the best of 120 at random is about 2


def test_the_search_takes_failures_mixed_kinds_and_other_kernels_parameters():
    search = Search([{"": "one", "tile": tile, "mode": mode} for tile in range(6) for mode in ("x", True, 0.5)], seed=0)
    search.add([{"": "two", "block": block} for block in (-1, 0, 64)])
    asked = []
    while search.untried:
        asked.append(search.ask())
        search.tell(asked[-1], None if len(asked) < 9 else 1.0)
    assert sorted(asked) == list(range(21))


def test_recorded_spaces_are_replayed_with_their_failures(capsys):
    Path("space.csv").write_text("tile,mode,time_ms\n1,x,2.0\n2,x,\n4,y,1.0\n")
    replay_all([Path("space.csv")], seeds=3, budgets=[1, 200])
    first, last = map(float, capsys.readouterr().out.split()[-2:])
    assert first < last == 1
