import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import H100, plan, saxpy

from pipeline.results.record import Outcome
from pipeline.trial import timing
from pipeline.trial.measurement import Rounds
from pipeline.trial.summary import summarise


def protocol(**changes):
    limits = {"min_warmup_s": 0, "min_measure_s": 0, "max_warmup_s": 20, "max_measure_s": 20}
    return plan("")[0].settings.timing.model_copy(update=limits | changes)


def replay(values):
    stream = iter(values)
    return lambda rounds: np.array([[next(stream)] for _ in range(rounds)])


def test_the_interval_holds_the_true_median_95_times_in_100():
    rng = np.random.default_rng(0)
    for count in (8, 30, 500):
        found = [timing.estimate(rng.lognormal(size=count)) for _ in range(1000)]
        assert 0.94 <= np.mean([each.low <= 1 <= each.high for each in found]) < 1


def test_warm_up_outlasts_a_drift():
    assert 80 < timing.warm_up(replay([*np.linspace(2, 1, 80), *[1] * 9999]), protocol(), None) < 250


def test_sampling_goes_on_until_the_interval_is_tight():
    rng = np.random.default_rng(0)
    calm, noisy = (timing.measure(replay(rng.normal(1, sigma, 99999)), protocol(), None) for sigma in (0.001, 0.1))
    assert len(calm) < 50 < 1000 < len(noisy)
    assert timing.estimate(noisy[:, 0]).uncertainty <= 0.005


def test_times_that_never_settle_end_on_time():
    rng, start = np.random.default_rng(0), time.monotonic()
    limits = protocol(max_measure_s=0.2, precision=1e-9)
    assert len(timing.measure(lambda rounds: rng.uniform(1, 2, (rounds, 1)), limits, None)) > 8
    assert time.monotonic() - start < 10


@pytest.mark.parametrize(("warmup", "iterations"), [(0, 1), (3, 70)])
def test_exact_counts_are_obeyed_and_every_sample_is_kept(lab, warmup, iterations):
    words = f"experiment=prk_dgemm kernel=tiled_gemm size=8 warmup={warmup} iterations={iterations}"
    outcome = lab.one(words)
    assert outcome.figures["checksum"] == 8**3 * 7**2 * (warmup + iterations) / 4  # C counts the runs
    samples = pd.read_csv(lab.folder / "samples.csv")
    assert len(samples) == iterations
    assert outcome.metrics["time_ms"] == pytest.approx(samples.time_ms.median())


def test_a_failed_checksum_makes_the_trial_wrong(cpu):
    assert "the sum of C is" in cpu.one("experiment=prk_dgemm kernel=tiled_gemm size=8 inputs.b=ones").reason
    cpu.passes("experiment=prk_dgemm kernel=tiled_gemm size=1")


def test_a_baseline_takes_turns_with_the_kernel(cpu):
    log = []

    class Logger:
        device = cpu.device

        def __init__(self, name):
            self.work = lambda: log.append(name)

    rounds = Rounds([Logger("k"), Logger("b")], cold=True)
    assert [rounds.time(count).shape for count in (1, 99)] == [(1, 2), (99, 2)]
    assert {"".join(log[start : start + 4]) for start in range(0, 200, 4)} == {"bkkb", "kbbk"}


def test_the_ratio_comes_from_paired_samples(lab):
    baseline, kernel = lab.run("size=32 baseline=naive_gemm", timing="warmup=1 iterations=9")
    samples = pd.read_csv(lab.folder / "samples.csv")
    assert baseline.metrics["vs_baseline"] == 1
    assert kernel.metrics["vs_baseline"] == pytest.approx((samples.baseline_ms / samples.time_ms).median())


def summary(words, samples, target=H100):
    (trial,), outcome = plan(words), Outcome()
    summarise(outcome, np.array(samples)[:, None], trial.plan, target, trial.settings)
    return outcome


def test_the_roofline_names_what_bounds_a_problem():
    product, softmax = summary("size=4096", [4.0] * 9), summary("kernel=block_softmax size=4096", [0.08] * 9)
    assert (product.bound, softmax.bound) == ("compute", "memory")
    assert product.metrics["roofline"] == pytest.approx(2 * 4096**3 / 4e9 / 66.9, rel=0.01)
    assert softmax.metrics["roofline"] == pytest.approx(8 * 4096**2 / 8e4 / 3352)
    assert not product.flags + softmax.flags
    assert "roofline" not in summary("size=4096", [4.0], replace(H100, capability=999)).metrics


def test_impossible_and_noisy_times_are_flagged():
    assert summary("kernel=block_softmax", [0.02] * 9).flags == ["above the limit: memory peaks at 3352 GB/s"]
    assert summary("kernel=block_softmax cache=warm", [0.02] * 9).flags == []
    assert summary("size=4096", [0.1] * 9).flags == ["above the limit: arithmetic peaks at 1071 TFLOP/s"]
    assert summary("size=4096", [1.0] * 9).flags == ["faster than expected: fp32 arithmetic peaks at 67 TFLOP/s"]
    (guessed,) = summary(saxpy(), [0.001] * 9).flags  # its `bytes` is not stated
    assert guessed.startswith("faster than expected: memory") and "state `bytes`" in guessed
    assert summary("size=4096", [4.0] * 5).flags[0].startswith("noisy: only 5")
    assert summary("kernel=split_gemm size=4096", [1.0] * 9).flags == []
    assert summary("size=4096", np.linspace(4, 6, 9)).flags[0].startswith("noisy")


@pytest.mark.gpu
def test_a_step_that_waits_for_the_device_is_flagged(gpu):
    Path("waits.py").write_text("def wait(device):\n    device.synchronize()\n")
    step = "{launch: gemm/naive.cu:naive_gemm, template: 'T, T, false, false', grid: 1, block: '8, 8', "
    step += "args: 'a, b, c, int64(m), int64(n), int64(k)'}"
    Path("k.yaml").write_text(
        f"op: gemm\ndtypes: [fp32]\nsteps: [{step}, {{call: 'waits.py:wait', args: device}}, {step}]"
    )
    outcome = gpu.one("kernel=k.yaml size=8", timing="timing=quick")
    assert outcome.metrics["samples"] >= 8 and outcome.flags[0].startswith("launch cost included: a step waits")


@pytest.mark.gpu
def test_the_order_of_a_sweep_does_not_change_its_winner(gpu):
    forwards, backwards = (
        [outcome.metrics for outcome in gpu.run(f"tile={tiles}", timing="timing=quick")]
        for tiles in ("8,16,32", "32,16,8")
    )
    winner = np.argmin([metrics["time_ms"] for metrics in forwards])
    assert backwards[2 - winner]["time_low_ms"] <= 1.01 * min(metrics["time_high_ms"] for metrics in backwards)
