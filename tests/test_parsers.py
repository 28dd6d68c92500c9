"""Seeded property tests of the parsers: any text gives the right value or a message, and nothing else."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.layout import TextOptions
from pipeline.data.readers import read_table
from pipeline.errors import Skip, UsageError
from pipeline.planning.overrides import parse_override
from pipeline.schema.evaluation import MAX_BITS
from pipeline.schema.expressions import Scope
from pipeline.schema.sizes import LARGEST, parse_size

many = settings(max_examples=200)


def made_of(pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


@given(st.lists(st.tuples(st.integers(1, 1024), st.sampled_from(["", "k", "K", "m", "g"])), min_size=3, max_size=3))
def test_sizes_mean_what_they_say(extents):
    expected = [number * 1024 ** ["", "k", "m", "g"].index(suffix.lower()) for number, suffix in extents]
    text = "x".join(f"{number}{suffix}" for number, suffix in extents)
    assert parse_size(text, "mnk") == dict(zip("mnk", expected, strict=True))


@many
@given(made_of([*"0179.ekgx-+ ,", "999", "9" * 5000, "\N{ARABIC-INDIC DIGIT THREE}", "nan"], 6) | st.text())
def test_any_size_is_in_range_or_refused(text):
    with suppress(UsageError):
        assert all(type(extent) is int and 1 <= extent <= LARGEST for extent in parse_size(text, "mnk").values())


@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(-9, 9).filter(bool))
def test_a_range_is_pythons(start, stop, step):
    expected = [*range(start, stop, step)]
    assert parse_override(f"k=range({start},{stop},{step})") == ("k", expected)
    assert sorted(parse_override(f"k=shuffle(range({start},{stop},{step}))")[1]) == sorted(expected)


NUMBERS = st.sampled_from(["0", "1", "-3", "2.5", "1e-300", "1e300", "inf", "nan", "10000000000000", "9" * 400, "a"])
CALLS = st.recursive(
    NUMBERS,
    lambda inner: st.builds(
        "{}({})".format,
        st.sampled_from(["range", "range", "shuffle", "sort", "int", "float", "choice", "interval", "tag", "glob"]),
        st.lists(inner, max_size=3).map(",".join),
    ),
    max_leaves=5,
)


@many
@given(st.sampled_from(["tile", "inputs.a"]), CALLS | made_of([*"[]{}(),:'\"\\ 1a=$é\n\0", "[" * 2000, "9" * 5000]))
def test_any_override_has_values_or_is_refused(key, text):
    with suppress(UsageError):
        assert parse_override(f"{key}={text}")[0] == key


def formulas(leaves, operators):
    def combined(inner):
        return st.builds("({} {} {})".format, inner, st.sampled_from(operators), inner)

    return st.recursive(st.sampled_from(leaves), combined, max_leaves=6)


@given(formulas(["n", "0", "3", "-7", "2**40", "(1 << 33)", "min(n, 5)"], ["+", "-", "*", "//", "%", "&", "<", "and"]))
def test_arithmetic_is_pythons(text):
    try:
        value = Scope("k.yaml", {"n": 12}, {}).evaluate(text)
    except Skip:
        value = None
    try:
        assert value == eval(text, {"n": 12})
    except ZeroDivisionError:
        assert value is None


@pytest.mark.parametrize(
    "text",
    [
        *("1 < n <= 12", "1 < n < 5 < 1 // 0", "0 or None or n", "n and 0 and 1 // 0", "not n", "~n ^ 5 | 64 >> 2"),
        *("n if n in (3, 12) else 1 // 0", "n not in (1,)", "None is not None", "(4, n / 8, 'a' * 2)[2]", "+n**2"),
    ],
)
def test_every_form_of_expression_is_pythons(text):
    assert Scope("k.yaml", {"n": 12}, {}).evaluate(text) == eval(text, {"n": 12})


@pytest.mark.parametrize("text", ["n.real", "[n]", "n @ n", "min(n, key=n)", "'ab' * 10**9", "(1, 2)[n:]", "f'{n}'"])
def test_any_other_form_is_refused(text):
    with pytest.raises(UsageError, match="cannot be evaluated"):
        Scope("k.yaml", {"n": 12}, {}).evaluate(text)


@many
@given(
    formulas(["n", "-2", "0.5", "1e308", "4000000", "'a'", "fp32", "pow2(n)", "(1, 2)"], ["**", "<<", "*", "/", "%"])
    | made_of([*"n1()[],.-*'#\\\n\0", " if ", "lambda:", "fp32", "int32", "cdiv", "(" * 300, "-" * 4000, "9" * 5000])
)
def test_any_expression_is_of_bounded_size_or_refused(text):
    with suppress(UsageError, Skip):
        value = Scope("k.yaml", {"n": 12}, {}).evaluate(text)
        assert not isinstance(value, int) or value.bit_length() <= MAX_BITS


@given(
    st.lists(st.text('ab ,;|\t"\n#é1', max_size=6).map("x{}".format), min_size=3, max_size=3),
    st.sampled_from([(",", "."), (",", ","), (";", ","), ("\t", "."), (" ", "."), ("|", ".")]),
)
def test_quoted_labels_may_hold_anything(labels, marks):
    matrix = np.random.default_rng(0).standard_normal((3, 3))
    frame = pd.DataFrame(matrix, index=labels, columns=labels)
    frame.to_csv("a.csv", sep=marks[0], decimal=marks[1], quoting=1)
    assert read_table(Path("a.csv"), "a", TextOptions()).values.tolist() == matrix.tolist()


@many
@given(
    made_of([*'\n\n\n,,; \t|"#.-0123', "1,2\n", "id", "#NV", "nan", "\0", "\xa0", "\r"], 16),
    st.builds(TextOptions, skip=st.integers(0, 2), index=st.sampled_from([None, None, False, True, 2])),
)
def test_any_text_is_a_table_of_numbers_or_is_refused(text, options):
    Path("a.csv").write_text(text, encoding="utf-8")
    with suppress(UsageError):
        table = read_table(Path("a.csv"), "a", options)
        assert table.values.dtype.kind in "iuf" and table.values.ndim == (1 if table.ragged else 2)


@pytest.mark.parametrize(
    ("text", "values"),
    [("sort(range(1,8,3),reverse=true)", [7, 4, 1]), ("sort(sweep=range(9,1,-3))", [3, 6, 9]), ("sort(3,1)", [1, 3])],
)
def test_sorting_a_range_keeps_its_values(text, values):
    assert parse_override(f"tile={text}") == ("tile", values)
