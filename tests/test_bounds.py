"""No correct kernel fails on awkward data, and a check that proves little says so."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KERNELS, plan, saxpy

from pipeline.code.functions import load
from pipeline.code.sources import Sources
from pipeline.data.cases import Cases
from pipeline.data.expected import Expected
from pipeline.schema.dtypes import DTYPES


def awkward(name, m=12, n=10, k=3000):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (m, k)), rng.uniform(-1, 1, (k, n))
    if name == "constant":
        a[:], b[:] = 0.1, 0.3
    elif name == "badly_scaled":
        a, b = a * 10 ** rng.uniform(-4, 2, a.shape), b * 10 ** rng.uniform(-4, 2, b.shape)
    elif name == "cancelling":
        a[:, k // 2 :], b[k // 2 :] = -abs(a[:, : k // 2]), abs(b[: k // 2])
        a[:, : k // 2], b[: k // 2] = -a[:, k // 2 :], b[k // 2 :]
    elif name == "overflowing":
        a, b = a * 300, b * 300
    elif name == "not_finite":
        a[1, 1], a[2, 2], b[3, 3] = np.nan, np.inf, -np.inf
    np.save("a.npy", a)
    np.save("b.npy", b)
    return "inputs.a=a.npy inputs.b=b.npy"


DATA = ["constant", "badly_scaled", "cancelling", "overflowing", "not_finite"]


@pytest.mark.parametrize("name", DATA)
def test_correct_kernels_pass_on_awkward_data(lab, name):
    lab.passes(f"kernel=naive_gemm,numpy_gemm dtype=fp64,fp32,fp16,bf16 {awkward(name)}")


@pytest.mark.gpu
@pytest.mark.parametrize("name", DATA)
def test_tensor_cores_pass_on_awkward_data(gpu, name):
    files = awkward(name, 64, 64, 4096)
    gpu.passes(f"kernel=cublas_gemm,mma_gemm dtype=fp16,bf16 {files}")
    gpu.passes(f"kernel=cublas_gemm dtype=tf32,fp32,fp64 {files}")


def test_the_tolerance_follows_the_dtype_and_the_length(cpu):
    outcomes = cpu.passes("kernel=naive_gemm dtype=bf16,fp16,fp32,fp64,int32 size=8x8x64")
    tolerances = [outcome.metrics["tolerance"] for outcome in outcomes]
    assert tolerances == sorted(set(tolerances), reverse=True) and tolerances[-1] == 0
    assert all(0 < outcome.metrics["error"] < outcome.metrics["tolerance"] for outcome in outcomes[:3])
    assert cpu.one("kernel=naive_gemm size=8x8x4096").metrics["tolerance"] > 4 * tolerances[2]


@pytest.mark.parametrize(
    ("inputs", "impostor"),
    [
        ("inputs.a=zeros", "zeros"),
        ("inputs.a=ones inputs.b=ones", "a constant"),
        ("cancelling", "one corrupted element"),
    ],
)
def test_a_check_that_a_false_answer_would_pass_is_flagged(cpu, inputs, impostor):
    outcome = cpu.one(f"kernel=naive_gemm {awkward(inputs) if inputs in DATA else inputs + ' size=8'}")
    assert outcome.status == "ok"
    assert any(flag.startswith("weakly checked") and impostor in flag for flag in outcome.flags)


def test_a_users_operation_gets_a_tolerance_for_its_own_reduction_length(cpu):
    elementwise = cpu.one(f"{saxpy()} size=50000")
    summed = cpu.one(f"kernel={KERNELS}/row_sum.yaml size=4x50000 inputs.x=constant(0.1)")
    assert elementwise.status == summed.status == "ok"
    assert elementwise.metrics["tolerance"] < 2e-6 < 1e-3 < summed.metrics["tolerance"]


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("wanted", "got", "passes"),
    [
        *[(NAN, NAN, True), (INF, INF, True), (7e4, INF, True), (1, 1.0005, True), (0, 0, True)],
        *[(1, NAN, False), (NAN, 1, False), (NAN, INF, False), (INF, -INF, False), (INF, 6e4, False)],
        *[(6e4, INF, False), (-7e4, INF, False), (1, 1.01, False)],
    ],
)
def test_special_values_match_only_themselves(wanted, got, passes):
    expected = Expected(np.array([1.0, wanted]), DTYPES["fp16"], 1e-3, 1e-3)
    assert (expected.compare(np.array([1, got], np.float16))[1] is None) == passes


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 300), st.integers(0, 99))
def test_the_integer_reference_wraps_as_numpy_does(m, n, k, seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(-(2**31), 2**31, shape, np.int32) for shape in ((m, k), (k, n)))
    np.testing.assert_array_equal(load(Sources().function("gemm/reference.py:host_product"))(a, b), a @ b)


@pytest.mark.parametrize(
    ("dtype", "nt", "absolute"), [("bf16", False, False), ("fp64", True, True), ("int32", True, False)]
)
def test_the_product_on_the_device_agrees_with_numpy(lab, dtype, nt, absolute):
    rng, element = np.random.default_rng(0), DTYPES[dtype]
    a, b = (element.cast(rng.uniform(-1e6, 1e6, shape)) for shape in ((70, 37), (37, 131)))
    product = load(Sources().function("gemm/reference.py:device_product"))
    found = product(lab.device, element, a, b.T.copy() if nt else b, nt, absolute)
    if element.is_integer:
        np.testing.assert_array_equal(found, a @ b)
    else:
        a, b = (abs(x.astype(float)) if absolute else x.astype(float) for x in (a, b))
        np.testing.assert_allclose(found, a @ b, rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_wrong_product_from_the_device_is_not_trusted(dtype):
    a, b = (np.random.default_rng(0).integers(-99, 99, shape).astype(dtype) for shape in ((40, 30), (30, 50)))
    confirm, c = load(Sources().function("gemm/reference.py:_confirm")), a @ b
    confirm(c, a, b.T, False)
    c[17, -1] += 1
    with pytest.raises(ArithmeticError):
        confirm(c, a, b.T, False)


def test_references_are_computed_once_and_the_cache_has_a_limit(cpu):
    first, second = (trial.plan.problem for trial in plan("kernel=naive_gemm size=32 seed=0,1"))
    cases = Cases(cpu.device, limit=20_000)  # room for one
    kept = cases.get(first, first.sources)
    assert cases.get(first, first.sources) is kept
    assert not np.array_equal(cases.get(second, second.sources).inputs["a"], kept.inputs["a"])
    again = cases.get(first, first.sources)
    assert again is not kept and np.array_equal(again.inputs["a"], kept.inputs["a"])
