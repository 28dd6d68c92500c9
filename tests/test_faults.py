"""The gallery: every planted fault is rejected, for its own reason, and the same kernels pass without one."""

import matplotlib.image
import pytest
from support import KERNELS

GEMM = f"kernel={KERNELS}/faulty_gemm.yaml"
SOFTMAX = f"kernel={KERNELS}/faulty_softmax.yaml"
GALLERY = [
    (f"{GEMM} size=24x24x2048 fault=dropped_tail", "elements of c are wrong"),
    (f"{GEMM} size=24 fault=transposed_b", "elements of c are wrong"),
    (f"{GEMM} size=24x24x2048 fault=half_operands", "elements of c are wrong"),
    (f"{GEMM} size=24x24x2048 fault=half_operands inputs.a=uniform(0,1) inputs.b=uniform(0,1)", "on signed random"),
    (f"{GEMM} size=24x24x512 fault=half_sums dtype=fp16", "elements of c are wrong"),
    (f"{GEMM} size=24 fault=float_sums dtype=fp64", "elements of c are wrong"),
    (
        f"{GEMM} size=24 fault=unwritten_edge",
        "24 of 576 elements of c are wrong (24 never written), in rows 0 to 23, column 23",
    ),
    (f"{GEMM} size=24 fault=writes_nothing dtype=fp32,int32", "c was never written"),
    (f"{GEMM} size=24 fault=overrun", "bytes past the end of c"),
    (f"{GEMM} size=24 fault=underrun", "bytes before the start of c"),
    (f"{GEMM} size=24 fault=reads_past_input", "c[0, 0] is nan"),
    (f"{GEMM} size=24 fault=clears_input", "changed its input a"),
    (f"{GEMM} size=24 fault=adds_to_output", "576 of 576 elements of c are wrong"),
    (f"{GEMM} size=24 fault=trusts_workspace dtype=int32", "576 of 576 elements"),
    (f"{GEMM} size=24 fault=ignores_c accumulate=true inputs.c=zeros", "on signed random"),
    (
        f"{GEMM} size=24x24x2048 fault=one_element dtype=fp32,bf16,int32",
        "1 of 576 elements of c are wrong, in row 17, column 5",
    ),
    (f"{GEMM} size=24 fault=one_nan", "c[0, 3] is nan"),
    (f"{GEMM} size=24 fault=late_corruption", "after the timed runs: 24 of 576 elements of c are wrong, in row 2,"),
    (f"{GEMM} size=24 fault=late_corruption accumulate=true", "after the timed runs"),
    (f"{GEMM} size=24 fault=skips_when_done inputs.a=gemm/workloads.py:row_index inputs.b=ones", "on new values"),
    (f"{GEMM} size=24 fault=stale_answer", "on new values after timing"),
    (f"{GEMM} size=24 fault=skips_when_done", "on new values after timing"),
    (f"{GEMM} size=24 fault=skips_when_done inputs.a=ones inputs.b=ones", "on new values after timing"),
    (f"{GEMM} size=24 fault=saturates dtype=int32 inputs.a=uniform(0,100) inputs.b=uniform(0,100)", "on signed random"),
    (f"{GEMM} size=24 fault=absolute_values inputs.a=uniform(0,1)", "on signed random"),
    (f"{SOFTMAX} size=2x50000 fault=zeros,one_over_n dtype=fp32,fp16,bf16", "elements of y are wrong"),
    (f"{SOFTMAX} size=6x300 fault=no_maximum,maximum_from_zero", "on large logits"),
    (f"{SOFTMAX} size=6x300 fault=dropped_tail,half_exp", "elements of y are wrong"),
    (f"{SOFTMAX} size=6x300 fault=masks_as_zero,hides_nan", "on masked rows"),
    (f"{SOFTMAX} size=6x300 fault=skips_masked", "(300 never written), in row 1"),
    (f"kernel={KERNELS}/row_sum.yaml scale=0,2", "elements of y are wrong"),
]


@pytest.mark.parametrize(("words", "reason"), GALLERY, ids=[words.partition(" ")[2] for words, _ in GALLERY])
def test_a_planted_fault_is_rejected_and_gets_no_time(lab, words, reason):
    for outcome in lab.run(f"{words} seed=0,1,2"):
        assert outcome.status == "wrong"
        assert reason in outcome.reason
        assert "time_ms" not in outcome.metrics


def test_the_same_kernels_pass_with_no_fault(lab):
    outcomes = lab.passes(f"{GEMM} size=24x24x2048 dtype=fp32,fp64,fp16,bf16,int32 seed=0,1,2")
    outcomes += lab.passes(f"{SOFTMAX} size=2x50000,6x300 dtype=fp32,fp16,bf16 seed=0,1,2")
    outcomes += lab.passes(f"kernel={KERNELS}/row_sum.yaml seed=0,1,2")
    assert not [flag for outcome in outcomes for flag in outcome.flags if "weakly" in flag]


def test_a_good_trial_leaves_no_answer_for_the_next(lab):
    good, lazy = lab.run(f"{GEMM} size=24 fault=none,writes_nothing")
    assert (good.status, lazy.status) == ("ok", "wrong")


def test_the_picture_marks_where_the_error_is(cpu):
    cpu.one(f"{GEMM} size=24 fault=unwritten_edge")
    pixels = matplotlib.image.imread(cpu.folder / "errors.png")
    red_columns = ((pixels[..., 0] > 0.6) & (pixels[..., 1] < 0.4)).any(axis=0).nonzero()[0]
    assert red_columns.min() > 0.9 * pixels.shape[1]
