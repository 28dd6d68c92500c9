"""`tolerance`, `accept` and `expect`: what an operation or a sweep says in place of the derived bound."""

from pathlib import Path

import pytest
from operations import judged, operation
from support import OFFLINE, command, plan, results

from pipeline import UsageError

ROUGH = ("np.exp(x)", "y[:] = np.exp(x) * 1.0002")
ORDER = {"outputs": {"y": "int32[n]"}, "generators": {"x": "uniform(0,50)"}, "inputs": {"x": "int32[n]"}}
IS_A_SORT = """
def is_a_sort(inputs, outputs, expected, n):
    assert (inputs["x"][outputs["y"]] == inputs["x"][expected["y"]]).all(), "not in order"
    assert len(set(outputs["y"])) == n
"""
BACKWARDS = "y[:] = n - 1 - np.argsort(x[::-1], kind='stable')"


def argsort(kernel, rule=IS_A_SORT, **keys):
    return operation("np.argsort(x, kind='stable')", kernel, extra=rule, accept="HERE:is_a_sort", **ORDER | keys)


def test_the_tolerance_that_a_reason_suggests_works_and_is_flagged(cpu):
    words = operation(*ROUGH)
    keys = cpu.one(words).reason.rpartition("state its accuracy: ")[2]
    outcome = cpu.one(f"{words} {keys}")
    assert outcome.status == "ok" and any(flag.startswith("stated tolerance: y within rtol=") for flag in outcome.flags)
    assert judged(cpu, f"{words} tolerance.rtol=1e-4") == "wrong"
    assert judged(cpu, f"{words} tolerance.atol=10") == "weakly checked"


def test_an_operation_states_a_tolerance_for_one_output_and_a_sweep_overrides_it(cpu):
    keys = {"outputs": {"y": "T[n]", "z": "T[n]"}, "tolerance": {"y": {"rtol": "1e-3"}}, "params": {"off": 0.0}}
    words = operation("np.exp(x), x / 3", f"{ROUGH[1]}; z[:] = x / 3 + off", **keys)
    assert judged(cpu, words) == "ok"
    assert "elements of z are wrong" in cpu.one(f"{words} off=1e-4").reason
    assert "elements of y are wrong" in cpu.one(f"{words} tolerance=exact").reason


def test_exact_is_the_reference_rounded_to_the_outputs_type(cpu):
    assert judged(cpu, f"{operation('x / 3', 'y[:] = x / 3')} tolerance=exact") == "ok"
    assert judged(cpu, f"{operation('x / 3', 'y[:] = x * (1 / 3)')} tolerance=exact") == "wrong"


def test_integers_take_a_tolerance_too(cpu):
    words = operation("np.rint(100 * x)", "y[:] = 100 * x", outputs={"y": "int8[n]"})
    assert [judged(cpu, f"{words} tolerance.atol={atol}") for atol in (0.5, 1)] == ["wrong", "ok"]


def test_a_built_in_operation_takes_a_sweeps_tolerance_and_the_rows_say_so():
    command(f"-m kernel=numpy_gemm size=32 tolerance.atol=1e-3,1e-12 device=cpu {OFFLINE}")
    loose, tight = results().itertuples()
    assert (loose.status, tight.status) == ("ok", "wrong")
    assert "stated tolerance: c within rtol=0 atol=0.001" in loose.flags


@pytest.mark.parametrize(
    ("keys", "words", "message"),
    [
        ({}, "tolerance=1e-3", "tolerance.rtol="),
        ({}, "tolerance.rtol=-1", "greater than or equal to 0"),
        ({}, "tolerance.rtol=nan", "finite"),
        ({}, "tolerance.rtoll=1", "rtol"),
        ({"tolerance": {"z": "exact"}}, "", "'z'"),
        ({"tolerance": {"rtol": 0.1}}, "", "y: {rtol"),
        ({"accept": "HERE:absent"}, "", "absent"),
    ],
)
def test_a_mistake_is_named(cpu, keys, words, message):
    try:
        reason = cpu.one(f"{operation(*ROUGH, **keys)} {words}").reason
    except UsageError as error:
        reason = str(error)
    assert message in reason


def test_a_kernel_keeps_its_own_key_named_tolerance():
    (trial,) = plan(f"{operation('x', 'y[:] = x', scalars={'tolerance': 0.5})} tolerance=0.25")
    assert trial.plan.problem.options == {"tolerance": 0.25} and not trial.plan.problem.tolerances


def test_accept_admits_every_right_answer_and_no_other(cpu):
    outcome = cpu.one(argsort(BACKWARDS))
    assert outcome.status == "ok" and "stated rule: judged by is_a_sort()" in outcome.flags
    assert judged(cpu, argsort(BACKWARDS)) == "ok"
    assert judged(cpu, f"{argsort(BACKWARDS)} tolerance=exact") == "wrong"
    assert "not in order" in cpu.one(argsort("y[:] = np.arange(n)")).reason
    assert 'assert len(set(outputs["y"])) == n' in cpu.one(argsort("y[:] = np.argsort(x); y[0] = y[1]")).reason
    assert "IndexError" in cpu.one(argsort("y[1:] = np.argsort(x)[1:]")).reason
    assert "never written" in cpu.one(argsort("pass")).reason


def test_accept_leaves_the_other_checks_in_place(cpu):
    assert "changed its input x" in cpu.one(argsort(f"{BACKWARDS}; x[0] += 1")).reason
    assert "on new values" in cpu.one(argsort(f"{BACKWARDS} if y[0] < 0 else y")).reason


@pytest.mark.parametrize(("body", "verdict"), [("pass", "weakly checked"), ("return outputs['y'] < 0", "wrong")])
def test_a_careless_accept_does_not_pass_in_silence(cpu, body, verdict):
    assert judged(cpu, argsort(BACKWARDS, f"def is_a_sort(outputs):\n    {body}")) == verdict


def test_expect_states_a_bound_for_each_element(cpu):
    bound = "pipeline.Bound(np.exp(x.astype(float)), atol=np.where(x > 0, 1e-3, 1e-6))"
    words = operation(bound, "y[:] = np.exp(x) + 1e-4 * (x > least)", role="expect", params={"least": 0.0})
    assert [judged(cpu, f"{words} least={least}") for least in (0, -0.5)] == ["ok", "wrong"]
    assert "Return pipeline.Bound" in cpu.one(operation("np.exp(x)", "y[:] = x", role="expect")).reason


def test_a_trial_with_a_rule_can_be_replayed():
    command(f"{argsort(BACKWARDS)} device=cpu {OFFLINE}")
    trial = results().trial[0]
    for source in Path().glob("op*.*"):
        source.unlink()
    assert command(f"replay sweep/trials/{trial} out=again tracking.uri=none")[0] == 0
    assert "stated rule" in results("again")["flags"][0]
