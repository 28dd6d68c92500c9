"""modular_gemm: its arithmetic and guard in a model, its header on the host, and the kernel on a Hopper GPU."""

import subprocess
from pathlib import Path

import modular_model as model
import numpy as np
import pytest
from hopper_support import awkward_operands, multiplied, with_special_values, within_safe_bound
from hypothesis import HealthCheck, given, settings
from support import ROOT, plan

KINDS = ["signed", "positive", "normal", "scaled"]


def operands(kind, m, n, k):
    rng = np.random.default_rng(0)
    if kind == "prk":
        return np.arange(m)[:, None] * np.ones(k), np.arange(k)[:, None] * np.ones(n)
    # Dividing by 3 fills the low bits that the generator leaves empty.
    a, b = (rng.normal(size=s) if kind == "normal" else rng.uniform(-3, 3, s) / 3 for s in ((m, k), (k, n)))
    opposed = np.logspace(-12, 12, k)
    return {
        "positive": lambda: (abs(a), abs(b)),
        "scaled": lambda: (a * np.logspace(-150, 150, m)[:, None], b * np.logspace(-150, 150, n)),
        "half zero": lambda: (a * (rng.random(a.shape) < 0.5), b * (rng.random(b.shape) < 0.5)),
        "disjoint": lambda: (a * (np.arange(k) < k // 2), b * (np.arange(k) >= k // 2)[:, None]),
        "opposed": lambda: (a * opposed, b / opposed[:, None]),
    }.get(kind, lambda: (a, b))()


@pytest.mark.parametrize("k", [64, 16384])
@pytest.mark.parametrize("kind", KINDS)
def test_the_model_errs_by_about_one_rounding(kind, k):
    a, b = operands(kind, 12, 12, k)
    assert model.trusted(a, b).all()
    assert model.largest_error(a, b, model.product(a, b)) < (2.5 if kind == "positive" else 1.2)


def test_the_wide_reference_sees_one_unit_in_the_last_place():
    a, b = np.array([[1.0, 2.0**-60]]), np.ones((2, 1))
    assert model.largest_error(a, b, np.ones((1, 1))) == 2.0**-7


@given(awkward_operands(6, 6, 48) | awkward_operands(6, 6, 700))
def test_whatever_the_models_guard_trusts_is_within_the_safe_bound(pair):
    assert within_safe_bound(*pair, model.product(*pair))[model.trusted(*pair)].all()


def test_the_models_guard_is_needed_and_is_not_timid():
    a, b = operands("opposed", 8, 8, 512)
    assert not within_safe_bound(a, b, model.product(a, b)).any() and not model.trusted(a, b).any()
    for kind in ("half zero", "disjoint", "prk"):
        assert model.trusted(*operands(kind, 64, 64, 512)).all()


def test_the_header_rebuilds_integer_products_correctly_rounded():
    flags = ["-std=c++17", "-O1", f"-I{ROOT / 'kernels'}"]
    subprocess.run(["g++", *flags, ROOT / "tests" / "kernels" / "moduli_on_host.cpp", "-o", "check"], check=True)
    assert subprocess.run([Path("check").resolve()], capture_output=True, text=True).stdout == "0 wrong\n"


@pytest.mark.parametrize(
    "size",
    ["4096", "16384", "5000x3000x7000", "1024x1024x64", "300x200x140000", "1x9000x129", "10001", "12000x12000x90000"],
)
def test_the_workspace_is_within_its_limit(size):
    found = plan(f"kernel=modular_gemm size={size}")[0].plan
    arrays = found.problem.inputs | found.problem.outputs
    assert sum(array.nbytes for array in found.workspace) <= 2.5 * sum(array.nbytes for array in arrays.values())
    assert found.ran == ("dmma_gemm" if size == "1x9000x129" else "")


def test_strassens_products_are_for_large_problems_with_room_for_them():
    found = plan("kernel=modular_gemm size=4096,16384,12000x12000x90000")
    assert [trial.plan.params["strassen"] for trial in found] == [False, True, False]
    assert "true or false" in plan("kernel=modular_gemm strassen=2")[0].plan.skip


@pytest.mark.gpu
def test_strassens_products_give_the_same_bits(hopper):
    a, b = operands("scaled", 301, 521, 1099)
    a[200, 5] = np.inf  # one row of cells is native
    a = np.vstack([a, a[:199], a[:199]])
    plain, quartered = (
        multiplied(hopper, f"kernel=modular_gemm strassen={value}", a, b) for value in ("false", "true")
    )
    assert native_cells(quartered) == 9 and not quartered.overruns()
    assert plain.read("c").tobytes() == quartered.read("c").tobytes()


@pytest.mark.gpu
def test_any_size_and_layout(hopper):
    hopper.passes("kernel=modular_gemm layout=nn,nt accumulate=false,true size=301x521x1099")
    hopper.passes("kernel=modular_gemm size=1,1x1x4096,700x600x16,2500x2056x250,130x70x140000")
    hopper.passes("kernel=modular_gemm strassen=true layout=nt accumulate=true size=700x600x16,131x70x140001")


@pytest.mark.gpu
@pytest.mark.parametrize("k", [64, 4096, 16384])
def test_modular_gemm_errs_at_most_twice_as_much_as_cublas(hopper, k):
    for kind in KINDS:
        a, b = operands(kind, 1024, 1024, k)
        ours, theirs = (multiplied(hopper, f"kernel={name}_gemm dtype=fp64", a, b) for name in ("modular", "cublas"))
        errors = [model.largest_error(a[::4], b[:, ::4], each.read("c")[::4, ::4]) for each in (ours, theirs)]
        print(f"{kind} k={k}: modular_gemm {errors[0]:.2f}, cuBLAS {errors[1]:.2f}")
        assert native_cells(ours) == 0 and errors[0] <= 2 * errors[1]


def native_cells(harness):
    return harness.read("verdict")[3]


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "cells"), [("half zero", 0), ("disjoint", 0), ("prk", 0), ("opposed", 8)])
def test_where_the_guard_gives_up(hopper, kind, cells):
    a, b = operands(kind, 256, 256, 512)
    harness = multiplied(hopper, "kernel=modular_gemm", a, b)
    assert native_cells(harness) == cells and within_safe_bound(a, b, harness.read("c")).all()
    assert kind != "prk" or np.array_equal(harness.read("c"), a @ b)


@pytest.mark.gpu
def test_special_values_cost_only_their_own_cells(hopper):
    a, b = with_special_values(*operands("signed", 1100, 600, 250))
    harness = multiplied(hopper, "kernel=modular_gemm", a, b)
    assert native_cells(harness) == 9 + 10 - 1  # of 90: one row of cells and one column
    assert within_safe_bound(a[:200], b[:, :100], harness.read("c")[:200, :100]).all()

    np.save("a.npy", np.nan_to_num(a, posinf=1e200))
    np.save("b.npy", np.nan_to_num(b))
    hopper.passes("kernel=modular_gemm accumulate=true inputs.a=a.npy inputs.b=b.npy")


@pytest.mark.gpu
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(awkward_operands(130, 70, 250))
def test_any_values_are_within_the_safe_bound(hopper, pair):
    assert within_safe_bound(*pair, multiplied(hopper, "kernel=modular_gemm", *pair).read("c")).all()
