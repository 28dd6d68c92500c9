"""The Hopper products' tilings and launches, which need no GPU to be checked."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml
from support import H100, ROOT, plan

from pipeline.compilers.build import build
from pipeline.errors import CompileError

KERNELS = ["wgmma_gemm", "limb_gemm", "split_gemm"]


def planned(words, target=H100):
    (trial,) = plan(words, target)
    return trial.plan


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("stages", [2, 6, 12])
def test_the_rule_picks_among_tilings_that_fit_the_given_stages(kernel, stages):
    found = planned(f"kernel={kernel} size=4096 stages={stages}")
    assert not found.skip and found.params["stages"] == stages


def test_the_rule_fits_a_card_with_less_shared_memory():
    assert planned("kernel=wgmma_gemm size=4096", replace(H100, max_shared=100_000)).steps[-1].shared <= 100_000


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("tile_m=96", "tile_m must be one of 64, 128, not 96"),
        ("split=true", "split must be one of 1, 2, 4, 8, not True"),
        ("stages=1", "stages must be a whole number from 2 to 16, not 1"),
        ("split=2 cluster_m=2", "only one of split, cluster_m and cluster_n may be above 1"),
        ("size=512x512x128 split=4", "split=4 needs a step of k for each block, and there are only 2"),
        ("tile_m=128 tile_n=256 stages=6", "6 stages of a 128x256 tile need 327776 bytes of shared memory"),
        ("tile_m=128 tile_n=256 stages=2", "2 are too few to hold them"),
        ("size=3e9x64x64", "32-bit coordinates"),
    ],
)
def test_an_illegal_tiling_is_skipped_with_a_sentence(words, reason):
    assert reason in planned(f"kernel=wgmma_gemm {words}").skip


@pytest.mark.parametrize(
    "words",
    [
        *(f"kernel=wgmma_gemm dtype={dtype} size=5000x2x1" for dtype in ("bf16", "tf32", "int8", "fp8")),
        "kernel=limb_gemm size=512x512x47",
        "kernel=split_gemm size=8192x8192x16",
    ],
)
def test_a_thin_product_says_that_naive_gemm_runs(words):
    found = planned(words)
    assert (found.skip, found.ran, [step.unit.code.symbol for step in found.steps]) == (
        "",
        "naive_gemm",
        ["naive_gemm"],
    )
    assert found.peak == (found.problem.dtype.name, 1) and not found.workspace


@pytest.mark.parametrize("kernel", KERNELS)
def test_an_experiment_may_override_the_kernel(kernel):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/one.yaml").write_text(f"# @package _global_\ndefaults:\n  - override /kernel: {kernel}\n")
    assert plan("experiment=one", config_dir=Path("mine"))[0].plan.kernel == kernel


def test_a_users_yaml_may_still_take_its_defaults_from_the_rule():
    content = {
        "op": "gemm",
        "dtypes": ["bf16"],
        "params": {name: {"values": [1]} for name in ("tile_m", "tile_n", "split", "cluster_m", "cluster_n")},
        "defaults": "gemm/hopper/rule.py:choose",
        "let": {"depth": "k // 64", "work": 1, "promotes": False, "on_lines": True},
        "steps": [{"launch": "gemm/naive.cu:naive_gemm", "grid": 1, "block": 1, "args": "a, b, c"}],
    }
    Path("mine.yaml").write_text(yaml.safe_dump(content))
    found = planned("kernel=mine.yaml size=4096").params
    assert (found["tile_m"], found["tile_n"], found["split"]) == (128, 256, 1)


def test_the_rules_choices_were_close_to_the_best_recorded_ones():
    recorded = pd.read_csv(ROOT / "docs" / "results" / "default_tiles.csv").query("status == 'ok'")
    names = ["tile_m", "tile_n", "split", "cluster_m", "cluster_n"]
    losses = []
    for size, rows in recorded.groupby("size"):
        params = planned(f"kernel=wgmma_gemm size={size}").params
        times = rows.groupby(names)["time_ms"].min()
        losses.append(times[tuple(params[name] for name in names)] / times.min())
    assert len(losses) == 6 and max(losses) < 1.15 and sum(losses) / len(losses) < 1.04


@pytest.mark.nvcc
def test_the_compiler_refuses_a_launch_that_disagrees_with_the_layout():
    text = (ROOT / "conf" / "kernel" / "wgmma_gemm.yaml").read_text()
    Path("mine.yaml").write_text(text.replace("LAUNCH_SHARED_BYTES: shared_bytes", "LAUNCH_SHARED_BYTES: 1024"))
    with pytest.raises(CompileError, match="disagree on the shared memory"):
        build(planned("kernel=mine.yaml size=256").units[-1])
