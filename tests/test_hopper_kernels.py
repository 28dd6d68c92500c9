"""wgmma_gemm, limb_gemm and split_gemm on a Hopper GPU."""

import numpy as np
import pytest
from hopper_support import awkward_operands, multiplied, with_special_values, within_safe_bound
from hypothesis import HealthCheck, given, settings

pytestmark = pytest.mark.gpu
RAGGED = "size=1,3x5x300,257x131x1099,200x136x520"
SPLIT_GEMM = "kernel=split_gemm split=1"  # given any of its tiling, it takes small products itself
WAVES, ONE_WAVE = "size=2500x4056x328", "size=300x520x1104"


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "tf32", "int8", "fp8"])
def test_wgmma_gemm_at_any_size(hopper, dtype):
    hopper.passes(f"kernel=wgmma_gemm dtype={dtype} layout=nn,nt {RAGGED},5000x2x1,1x1x40000")


@pytest.mark.parametrize("kernel", ["kernel=limb_gemm", SPLIT_GEMM])
def test_the_other_recipes_at_any_size(hopper, kernel):
    hopper.passes(f"{kernel} layout=nn,nt {RAGGED}")


@pytest.mark.parametrize(
    "words",
    [
        f"{WAVES} layout=nt tile_m=64,256 tile_n=24,136 cluster_m=2 swap=false,true stream_k=false",
        f"{WAVES} layout=nn tile_m=192 tile_n=64,192 cluster_n=2 swap=false,true",
        f"{WAVES} dtype=fp8,tf32 layout=nt tile_m=128 tile_n=208 cluster_m=2 cluster_n=2 swap=false,true",
        "size=300x519x1104 layout=nt tile_m=128 tile_n=72 split=1,3,8 swap=false,true",
        "size=3x5208x1104 layout=nt tile_m=64 tile_n=16 split=1,2 swap=false,true",
        f"{WAVES} dtype=fp8 layout=nt tile_m=192,256 tile_n=112 cluster_n=2",
        "size=300x520x128 dtype=tf32 layout=nt tile_m=128 tile_n=256 stages=3,4",
    ],
)
def test_tiles_of_every_kind(hopper, words):
    hopper.passes(f"kernel=wgmma_gemm {words}")


@pytest.mark.parametrize(
    "kernel", ["wgmma_gemm layout=nt", "wgmma_gemm layout=nn swap=true", "limb_gemm", "split_gemm"]
)
@pytest.mark.parametrize("cluster", ["cluster_m=1 cluster_n=4", "cluster_m=2 cluster_n=2"])
def test_tiles_that_are_trimmed_to_the_operands_edge(hopper, kernel, cluster):
    """An operand ends within the first sharer's part of a tile, within a later one's, or before the tile starts."""
    hopper.passes(f"kernel={kernel} tile_m=128 tile_n=96 {cluster} size=9x296x400,360x72x400,3112x1960x400")


def test_tiles_in_the_order_of_the_groups_of_sms(hopper):
    words = "kernel=wgmma_gemm layout=nt size=1349x1400x1100 tile_m=128 tile_n=176 stream_k=false split=1"
    hopper.passes(f"{words} cluster_m=1,2,4 cluster_n=1")
    hopper.passes(f"{words} cluster_m=1 cluster_n=2,4")


@pytest.mark.parametrize("kernel", ["wgmma_gemm layout=nt swap=false,true", "limb_gemm", "split_gemm"])
@pytest.mark.parametrize(
    "sharing", [f"{WAVES} stream_k=false,true", f"{ONE_WAVE} stream_k=true", f"{ONE_WAVE} split=4"]
)
def test_accumulating_under_every_schedule(hopper, kernel, sharing):
    hopper.passes(f"kernel={kernel} accumulate=true tile_m=128 tile_n=128 {sharing}")


def test_warpgroups_that_drift_tiles_apart_still_end_cleanly(hopper):
    hopper.passes("kernel=wgmma_gemm size=8192x8192x256 tile_m=128 tile_n=64 cluster_n=2 stages=8 iterations=300")


@pytest.mark.parametrize(
    "words",
    [
        "kernel=wgmma_gemm dtype=tf32 layout=nt size=100x200x9000 split=8",
        "kernel=wgmma_gemm dtype=tf32 layout=nt size=300x700x9000 stream_k=true",
        f"kernel=wgmma_gemm dtype=tf32 layout=nt {WAVES} tile_m=128 tile_n=128 stream_k=true",
        "kernel=modular_gemm size=300x700x1000",
    ],
)
def test_every_run_gives_the_same_bits(hopper, words):
    hopper.passes(words)
    harness, outputs = hopper.harness(hopper.trials[0].plan), set()
    for _ in range(30):
        harness.poison()
        harness.run()
        hopper.device.synchronize()
        outputs.add(harness.read("c").tobytes())
    assert len(outputs) == 1


def test_limb_gemm_for_every_pair_of_value_ranges(hopper):
    ranges = "zeros,uniform(-128,128),uniform(0,256),uniform(-40000,40000),uniform,constant(-2147483648)"
    hopper.passes(f"kernel=limb_gemm size=130x72x200 inputs.a={ranges} inputs.b={ranges}")


@pytest.mark.parametrize("k", [64, 4096, 16384])
def test_split_gemm_errs_at_most_twice_as_much_as_cublas(hopper, k):
    for data in ("signed", "positive", "scaled"):
        rng = np.random.default_rng(0)
        a, b = (rng.uniform(0 if data == "positive" else -1, 1, shape) for shape in ((1024, k), (k, 1024)))
        scale = np.logspace(-15, 15, 1024) if data == "scaled" else np.ones(1024)
        a, b = (a * scale[:, None]).astype(np.float32), (b * scale).astype(np.float32)
        exact, errors = a.astype(float) @ b.astype(float) / np.outer(scale, scale), []
        for kernel in ("split_gemm", "cublas_gemm"):
            found = multiplied(hopper, f"kernel={kernel} dtype=fp32", a, b).read("c") / np.outer(scale, scale)
            errors.append((abs(found - exact) / (abs(exact) + np.sqrt(np.mean(exact**2)))).max())
        print(f"{data} k={k}: split_gemm {errors[0]:.2g}, cuBLAS {errors[1]:.2g}")
        assert errors[0] <= 2 * errors[1]


@pytest.mark.parametrize("guard", [True, False])
def test_only_its_guard_lets_split_gemm_take_special_values(hopper, guard):
    rng = np.random.default_rng(0)
    a, b = with_special_values(*(rng.normal(size=shape).astype(np.float32) for shape in ((130, 250), (250, 70))))
    is_right = within_safe_bound(a, b, multiplied(hopper, f"{SPLIT_GEMM} guard={guard}", a, b).read("c"))
    assert is_right.all() if guard else not is_right[3].all() and not is_right[6, 2]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(awkward_operands(130, 70, 250, np.float32))
def test_split_gemm_is_within_the_safe_bound_on_any_values(hopper, pair):
    assert within_safe_bound(*pair, multiplied(hopper, SPLIT_GEMM, *pair).read("c")).all()
