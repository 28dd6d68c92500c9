"""The gallery of users' operations: right kernels pass, and no wrong one passes in silence."""

import importlib.util

import pytest

from benchmarks.gallery.tally import KINDS, judge

QUICK = {"gelu", "quantise", "rotary", "total", "top_k"}
# In bf16 these faults are no larger than what rounding an intermediate value does, so they are flagged.
TOO_SLIGHT = {("gelu", "bf16", 2), ("layer_norm", "bf16", 3), ("softplus", "bf16", 3)}


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in KINDS]
)
def test_a_kind_of_operation(lab, name):
    with_pytorch = lab.device.target.is_gpu and importlib.util.find_spec("torch") is not None
    verdicts = list(judge(lab.device, name, with_pytorch=with_pytorch))
    assert len(verdicts) == 8 + 2 * with_pytorch
    for verdict in verdicts:
        if verdict.role != "wrong":
            assert verdict.outcome.status == "ok", verdict
            assert not any(flag.startswith("weakly") for flag in verdict.doubts), verdict
        elif (name, verdict.dtype, verdict.variant) in TOO_SLIGHT:
            assert verdict.outcome.status == "wrong" or verdict.doubts, verdict
        else:
            assert verdict.outcome.status == "wrong", verdict
