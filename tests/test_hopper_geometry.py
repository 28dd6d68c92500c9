"""The Hopper products' tilings and launches, which need no GPU to be checked."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings, strategies
from support import H100, ROOT, plan

from kernels.gemm.hopper.geometry import HeadStart, Order
from pipeline.compilers.build import build
from pipeline.errors import CompileError
from pipeline.schema.plan import TensorMap

KERNELS = ["wgmma_gemm", "limb_gemm", "split_gemm", "modular_gemm"]


def planned(words, target=H100):
    (trial,) = plan(words, target)
    return trial.plan


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("stages", [2, 6, 12])
def test_the_rule_picks_among_tilings_that_fit_the_given_stages(kernel, stages):
    found = planned(f"kernel={kernel} size=4096 stages={stages}")
    assert not found.skip and found.params["stages"] == stages


def test_fp8_takes_stream_k_for_a_wave_and_a_half_of_tiles():
    assert planned("kernel=wgmma_gemm dtype=fp8 layout=nt size=407x12928x9344").params["stream_k"]


def test_split_gemm_takes_stream_k_only_when_it_is_given():
    sizes = "size=4096,2304x3072x8192,1536x3072x16384"
    assert not any(trial.plan.params["stream_k"] for trial in plan(f"kernel=split_gemm {sizes}"))
    assert all(trial.plan.params["stream_k"] for trial in plan(f"kernel=split_gemm {sizes} stream_k=true"))


def test_a_ring_of_three_stages_is_taken_only_when_its_tile_is_given():
    words = "kernel=wgmma_gemm layout=nt size=1504x11968x19072,1358x19840x3264"
    assert all(trial.plan.params["stages"] > 3 for trial in plan(words))
    assert all(trial.plan.params["stages"] == 3 for trial in plan(f"{words} tile_m=256 tile_n=136"))


def test_a_lone_warpgroup_gets_a_wide_tile_only_in_a_thin_product_or_when_it_is_given():
    def tile(words):
        params = planned(f"kernel=wgmma_gemm layout=nt {words}").params
        return params["tile_m"], params["tile_n"]

    assert tile("size=512x4096x14336") == tile("size=512x4096x4096") == (128, 128)
    assert tile("size=512x4096x14336 tile_m=64 swap=true") == (64, 256)
    assert tile("size=16x28672x4096") == (64, 224)


def test_the_rule_fits_a_card_with_less_shared_memory():
    assert planned("kernel=wgmma_gemm size=4096", replace(H100, max_shared=100_000)).steps[-1].shared <= 100_000


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("tile_m=96", "tile_m must be one of 64, 128, 192, 256, not 96"),
        ("split=true", "split must be one of 1, 2, 3, 4, 5, 6, 7, 8, not True"),
        ("stages=1", "stages must be a whole number from 2 to 32, not 1"),
        ("split=2 cluster_m=2", "with split above 1, cluster_m and cluster_n must be 1"),
        ("split=2 stream_k=true", "stream_k and split both share out k"),
        ("cluster_m=4 cluster_n=2", "at most 4 blocks share their loads"),
        ("tile_n=100", "tile_n must be a multiple of 8, up to 256, not 100"),
        ("tile_n=72", "with layout=nn and no swap, tile_n must be a multiple of 64"),
        ("dtype=int8 tile_n=72", "must be a multiple of 16, not 72"),
        ("dtype=fp8 tile_m=192 tile_n=136", "must be a multiple of 16, not 136"),
        ("tile_m=256 tile_n=256", "the registers hold a tile_n of at most 136"),
        ("size=512x512x128 split=4", "split=4 needs a step of k for each block, and there are only 2"),
        ("tile_m=128 tile_n=256 stages=6", "6 stages of a 128x256 tile need 295024 bytes of shared memory"),
        ("dtype=tf32 tile_m=128 tile_n=256 stages=2", "2 are too few to hold them"),
        ("size=3e9x64x64", "32-bit coordinates"),
    ],
)
def test_an_illegal_tiling_is_skipped_with_a_sentence(words, reason):
    assert reason in planned(f"kernel=wgmma_gemm {words}").skip


@pytest.mark.parametrize(
    ("words", "ran"),
    [
        *((f"kernel=wgmma_gemm dtype={dtype} size=5000x2x1", "naive_gemm") for dtype in ("int8", "fp8")),
        ("kernel=wgmma_gemm dtype=tf32 size=5000x2x1", "tf32_gemm"),
        ("kernel=wgmma_gemm dtype=bf16 size=5000x2x1", "mma_gemm"),
        ("kernel=limb_gemm size=512x512x47", "register_gemm"),
        ("kernel=split_gemm size=8192x8192x16", "register_gemm"),
        ("kernel=split_gemm size=64x4096x4096", "tf32_wgmma_gemm"),
        ("kernel=modular_gemm size=8192x8192x8", "dmma_gemm"),
    ],
)
def test_a_thin_product_says_which_kernel_runs(words, ran):
    found = planned(words)
    assert (found.skip, found.ran, found.steps[0].unit.code.symbol) == ("", ran, ran)


@pytest.mark.parametrize("m", [130, 320, 700, 1100, 2100])
def test_a_ragged_m_costs_little_more_than_its_share(m):
    params = planned(f"kernel=wgmma_gemm layout=nt size={m}x14336x4096").params
    along_m = params["tile_n"] * params["cluster_n"] if params["swap"] else params["tile_m"] * params["cluster_m"]
    assert math.ceil(m / along_m) * along_m <= max(1.1 * m, 192)  # under 192 rows the weights' bytes decide


@pytest.mark.parametrize(
    ("size", "boxes"),
    [
        ("1024x960x512", [128, 48]),
        ("1020x952x512", [128, 48]),  # too few rows are missing to matter
        ("1020x952x8192", [128, 48, 124, 40]),  # but they add up over a long k
        ("1024x900x512", [128, 48, 128, 36]),
        ("800x920x512", [128, 48, 32, 8]),
        ("896x960x512", [128, 48, 128, 48]),  # the last cluster's second tile has no rows at all
    ],
)
def test_an_edge_is_trimmed_where_tma_would_fill_many_rows_with_zeros(size, boxes):
    (step,) = planned(f"kernel=wgmma_gemm layout=nt size={size} tile_m=128 tile_n=96 cluster_m=2 cluster_n=1").steps
    a, b, _, *edges = (arg.box[0] for arg in step.args if isinstance(arg, TensorMap))
    assert [a, b, *edges] == boxes and step.unit.template[-1] == str(bool(edges)).lower()


def test_a_box_is_cut_down_to_an_operand_that_is_shorter_than_the_tile():
    (step,) = planned("kernel=wgmma_gemm layout=nt size=5x40960x512 tile_m=64 tile_n=128 cluster_n=1").steps
    assert [arg.box[0] for arg in step.args if isinstance(arg, TensorMap)] == [5, 128, 16]


@pytest.mark.parametrize(
    ("words", "order"),
    [
        ("size=1024x1024x4096 cluster_m=1 cluster_n=2", Order.GROUPS_IN_COLUMNS),
        ("size=1024x1024x4096 cluster_m=2 cluster_n=1", Order.GROUPS_IN_ROWS),
        ("size=1024x1024x512 cluster_m=2 cluster_n=1", Order.AS_LAUNCHED),
        ("size=128x8192x4096 cluster_m=1 cluster_n=1", Order.AS_LAUNCHED),  # its head start relies on that
    ],
)
def test_a_group_of_sms_shares_the_operand_that_is_not_multicast(words, order):
    (step,) = planned(f"kernel=wgmma_gemm layout=nt tile_m=128 tile_n=64 split=1 stream_k=false {words}").steps
    assert int(step.unit.template[-2]) == order


@pytest.mark.parametrize(
    ("words", "head_start"),
    [
        ("size=128x8192x4096 layout=nt stream_k=false", HeadStart.OWN_ROWS_OF_B),
        ("size=128x8192x4096 layout=nn stream_k=false", HeadStart.NONE),
        ("size=4096 layout=nt stream_k=false", HeadStart.FIRST_WAVE),
        ("size=4096 layout=nt stream_k=true", HeadStart.NONE),
        ("size=4096x4096x4099 layout=nt stream_k=false", HeadStart.NONE),  # the loop reads packed copies
    ],
)
def test_a_head_start_asks_only_for_what_the_first_loads_read(words, head_start):
    step = planned(f"kernel=wgmma_gemm tile_m=128 tile_n=64 split=1 cluster_m=1 cluster_n=1 {words}").steps[-1]
    assert int(step.unit.template[6]) == head_start


@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("size=500x3000x4096", (500, 3000)),
        ("size=4096x8192x4096", (2048, 1024)),
        ("size=8192x4096x4096 swap=true", (1024, 2048)),
    ],
)
def test_a_head_start_covers_the_first_wave_of_tiles(words, rows):
    tiling = "tile_m=128 tile_n=128 split=1 cluster_m=1 cluster_n=1 stream_k=false"
    (step,) = planned(f"kernel=wgmma_gemm layout=nt {tiling} {words}").steps
    assert tuple(arg.value for arg in step.args[10:12]) == rows


@given(*[strategies.integers(1, 20000)] * 3, strategies.sampled_from(["bf16", "tf32", "int8", "fp8"]))
@settings(max_examples=15)
def test_every_shape_has_a_launch_that_fits(m, n, k, dtype):
    found = planned(f"kernel=wgmma_gemm dtype={dtype} size={m}x{n}x{k}")
    arrays = [*found.problem.inputs.values(), *found.problem.outputs.values()]
    assert not found.skip and (found.ran or found.steps[-1].grid[0] <= H100.sms)
    assert sum(array.nbytes for array in found.workspace) <= 3 * sum(array.nbytes for array in arrays)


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


@pytest.mark.nvcc
def test_the_compiler_refuses_a_launch_that_disagrees_with_the_layout():
    text = (ROOT / "conf" / "kernel" / "wgmma_gemm.yaml").read_text()
    Path("mine.yaml").write_text(text.replace("LAUNCH_SHARED_BYTES: shared_bytes", "LAUNCH_SHARED_BYTES: 1024"))
    with pytest.raises(CompileError, match="disagree on the shared memory"):
        build(planned("kernel=mine.yaml size=256").units[-1])
