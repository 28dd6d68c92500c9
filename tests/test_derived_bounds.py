"""An operation that brings only a reference: right kernels pass, and wrong ones do not, however near they come."""

import pickle

import numpy as np
import pytest
from operations import judged, operation

from pipeline.trial import diagnosis

ROWS = {"inputs": {"x": "T[r, n]"}, "outputs": {"y": "T[r, n]"}, "sizes": {"r": 8, "n": 1024}}
TO_ONE = {"outputs": {"y": "fp32[1]"}}
NORM = "(x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)"
ONE_PASS = "m = x.mean(1, keepdims=True); y[:] = (x - m) / np.sqrt((x * x).mean(1, keepdims=True) - m * m)"
QUANTISED = {"outputs": {"y": "int8[n]"}, "sizes": {"n": 200_000}}
BINS = {"outputs": {"y": "int32[50]"}, "sizes": {"n": 1_000_000}}
BINNED = "np.bincount(np.floor({}).clip(0, 49).astype(int), minlength=50)"
PHASE = "x * np.cos(np.arange(n{}) * 0.7)"
SILU, WIDE = "x / 2 * (1 + np.tanh(x / 2))", {"generators": {"x": "normal(0,4)"}}
FAR = {"generators": {"x": "normal(0,6)"}}
DECAY = {"scalars": {"beta": 0.9999}}

CASES = {
    "two passes on shifted rows": (NORM, f"y[:] = {NORM}", ROWS, "inputs.x=normal(1000,1)", "ok"),
    "one pass on shifted rows": (NORM, ONE_PASS, ROWS, "inputs.x=normal(1000,1)", "wrong"),
    "a tail that is zeroed": ("np.exp(x)", "y[:] = np.exp(x) * (x > -8)", {}, "inputs.x=uniform(-9,9)", "wrong"),
    "a selection off by one rounding": ("np.sort(x)", "y[:] = np.nextafter(np.sort(x), 9)", {}, "", "wrong"),
    "a true selection": ("np.maximum(x, 0)", "y[:] = x * (x > 0)", {}, "", "ok"),
    "fp32 for fp64": ("np.exp(x)", "y[:] = np.exp(x.astype('f4'))", {}, "dtype=fp64", "wrong"),
    "a copy that equals the clamp": ("x.clip(-1, 1)", "y[:] = x", {}, "", "weakly checked"),
    "a copy that is the operation": ("x", "y[:] = x", {}, "", "ok"),
    "a reciprocal at a step": ("np.rint(x / 0.0081)", "y[:] = np.rint(x * (1 / 0.0081))", QUANTISED, "", "ok"),
    "truncation at every step": ("np.rint(x / 0.0081)", "y[:] = x / 0.0081", QUANTISED, "", "wrong"),
    "a remainder at its steps": ("x % 0.7", "y[:] = x - np.floor(x / 0.7) * 0.7", FAR, "dtype=bf16", "ok"),
    "a remainder with the wrong sign": ("x % 0.7", "y[:] = np.fmod(x, 0.7)", FAR, "dtype=bf16", "wrong"),
    "values at a bin's edge": (
        BINNED.format("(x + 3) / 6 * 50"),
        f"y[:] = {BINNED.format('x * 8.333333 + 25')}",
        BINS,
        "inputs.x=normal",
        "ok",
    ),
    "one value in no bin": (
        BINNED.format("(x + 3) / 6 * 50"),
        f"y[:] = {BINNED.format('x[1:] * 8.333333 + 25')}",
        BINS,
        "inputs.x=normal",
        "wrong",
    ),
    "angles in fp32": (PHASE.format(""), "y[:] = " + PHASE.format(", dtype='f4'"), {}, "", "ok"),
    "angles in fp16": (PHASE.format(""), "y[:] = " + PHASE.format(", dtype='f2'"), {}, "", "wrong"),
    "a scalar in fp32": ("x * (1 - beta)", "y[:] = x * (1 - np.float32(beta))", DECAY, "", "ok"),
    "a tail lost to 16-bit arithmetic": (
        SILU,
        "y[:] = T(x / 2) * T(1 + T(np.tanh(x / 2)))",
        WIDE,
        "dtype=bf16",
        "weakly checked",
    ),
    "a tail that is cut off": (SILU, f"y[:] = {SILU} * (x > -7)", WIDE, "dtype=bf16", "wrong"),
    "one rounding": ("np.exp(x) * x", "y[:] = np.exp(x) * x", {}, "dtype=bf16", "ok"),
    "two roundings": ("np.exp(x) - 0.4", "y[:] = T(np.exp(x)) - 0.4", {}, "dtype=bf16", "rounds early"),
    "a scale off by 1%": ("x * 1.3", "y[:] = x * 1.313", {}, "dtype=bf16", "weakly checked"),
    "a scale off by 4%": ("x * 1.3", "y[:] = x * 1.352", {}, "dtype=bf16", "wrong"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_verdict(cpu, name):
    reference, kernel, keys, words, verdict = CASES[name]
    assert judged(cpu, f"{operation(reference, kernel, **keys)} {words}") == verdict


@pytest.mark.parametrize("data", ["uniform", "uniform(0,1)"])
def test_a_long_sum_may_take_any_order_and_may_lack_nothing(cpu, data):
    kernel = "y[:] = x[:n - lost].cumsum()[-1] if chain else x[:n - lost].sum()"
    words = f"{operation('x.sum()', kernel, params={'lost': 0, 'chain': 0}, **TO_ONE)} size=1500000 inputs.x={data}"
    assert [judged(cpu, f"{words} {more}") for more in ("", "chain=1", "lost=1")] == ["ok", "ok", "wrong"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_sum_of_16m_values_that_drops_64_is_wrong(cpu, seed):
    assert judged(cpu, f"{operation('x.sum()', 'y[:] = x[64:].sum()', **TO_ONE)} size=16m seed={seed}") == "wrong"


def test_a_sum_that_cannot_be_made_exact_is_flagged(cpu):
    kernel = "y[:] = (x[:n - lost] ** 2).sum()"
    words = f"{operation('(x * x).sum()', kernel, params={'lost': 0}, **TO_ONE)} size=1000000"
    assert [judged(cpu, f"{words} lost={lost}") for lost in (0, 64)] == ["ok", "weakly checked"]


def test_masked_elements_need_not_be_written_and_the_others_must(cpu):
    words = operation("np.ma.masked_where(x < 0, 2 * x)", "y[x >= least] = 2 * x[x >= least]", params={"least": 0.0})
    assert [judged(cpu, f"{words} least={least}") for least in (0, -1, 0.1)] == ["ok", "ok", "wrong"]


def test_a_probe_finds_what_the_default_inputs_hide(cpu):
    words = operation("np.logaddexp(x, 0)", "y[:] = np.log(1 + np.exp(x))", probes={"tails": {"x": "normal(0,50)"}})
    assert cpu.one(words).reason.startswith("on tails: ")


def test_a_nan_that_looks_like_the_poison_counts_if_the_kernel_wrote_it(cpu):
    kernel = "y[x > 0] = np.sqrt(x[x > 0]); y.view('u4')[x < limit] = 0xFFF5FFF5"
    words = operation("np.sqrt(x)", kernel, params={"limit": 0.0})
    assert [judged(cpu, f"{words} limit={limit}") for limit in (0, -0.5)] == ["ok", "wrong"]


@pytest.mark.parametrize(
    ("kernel", "dtype", "hint"),
    [
        ("y[:] = 2 * x + 0 * y", "fp32", "may have read y before writing it"),
        ("y += 2 * x", "int32", "may have read y before writing it"),
        ("w += x; y[:] = 2 * w", "fp32", "may have read w before writing it"),
        ("y[::-1] = 2 * x", "int32", "set `accept`"),
    ],
)
def test_a_wrong_verdict_names_a_likely_cause(cpu, kernel, dtype, hint):
    assert hint in cpu.one(f"{operation('2 * x', kernel, workspace={'w': 'T[n]'})} dtype={dtype}").reason


def test_an_element_that_was_left_out_is_not_called_read(cpu):
    reason = cpu.one(operation("2 * x", "y[1:] = 2 * x[1:]")).reason
    assert "1 never written" in reason and "read" not in reason


def test_save_outputs_keeps_what_was_got_and_what_was_expected(cpu):
    outcome = cpu.one(f"{operation('x // 2', 'y[:] = x // 2; y[7] += 1')} dtype=int64 save_outputs=true")
    got, expected, x = (np.load(cpu.folder / f"{name}.npy") for name in ("y", "y.expected", "x.input"))
    assert outcome.status == "wrong" and got.dtype == expected.dtype == np.int64
    assert np.flatnonzero(got - expected).tolist() == [7] and (expected == x // 2).all()


def test_an_array_is_saved_in_its_own_type_in_a_worker_too(tmp_path):
    values = np.array([2**62 + 1], pickle.loads(pickle.dumps(np.dtype(np.int64))))
    diagnosis.save(tmp_path, {"y": values})
    assert np.load(tmp_path / "y.npy").tolist() == [2**62 + 1]
