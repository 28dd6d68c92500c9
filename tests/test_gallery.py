"""The gallery of users' operations: right kernels pass, and no wrong one passes in silence."""

import importlib.util

import pytest

from benchmarks.gallery.tally import KINDS, judge

QUICK = {"gelu", "quantise", "rotary", "total", "top_k"}
# In bf16 these faults are no larger than what rounding an intermediate value does, so they are flagged.
TOO_SLIGHT = {("gelu", "bf16", 2), ("layer_norm", "bf16", 3), ("softplus", "bf16", 3)}
# A million additions in a row err as much as 64 missing terms, so a right kernel and a wrong one may both be flagged.
TOO_SLIGHT |= {("vector_norm", "fp32", 2), ("vector_norm", "bf16", 2)}
LONG_CHAIN = ("vector_norm", "bf16", 0)
# PyTorch keeps this running total in bf16 on a GPU, and ends up 7% off.
INEXACT_PEER = ("scan", "bf16", None)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in KINDS]
)
def test_a_kind_of_operation(lab, name):
    with_pytorch = lab.device.target.is_gpu and importlib.util.find_spec("torch") is not None
    verdicts = list(judge(lab.device, name, with_pytorch=with_pytorch))
    assert len(verdicts) == 8 + 2 * with_pytorch
    for verdict in verdicts:
        which = name, verdict.dtype, verdict.variant
        if which == INEXACT_PEER:
            assert verdict.outcome.status in ("ok", "wrong"), verdict
        elif verdict.role != "wrong":
            assert verdict.outcome.status == "ok", verdict
            assert which == LONG_CHAIN or not any(flag.startswith("weakly") for flag in verdict.doubts), verdict
        elif which in TOO_SLIGHT:
            assert verdict.outcome.status == "wrong" or verdict.doubts, verdict
        else:
            assert verdict.outcome.status == "wrong", verdict
