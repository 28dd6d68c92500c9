"""The geometry of the Hopper products: which tilings are legal, and the launch that each one needs.

Each kernel's YAML names one function of this file under `derive`. tiling.cuh asserts that it agrees with the result.
"""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from rule import Tiling, estimate

from pipeline import Skip

CHOICES = {
    "tile_m": (64, 128),
    "tile_n": (64, 128, 192, 256),
    "split": (1, 2, 4, 8),
    "cluster_m": (1, 2),
    "cluster_n": (1, 2),
}
STAGE_ROW_BYTES = 128  # a stage holds this much of k for every row of both tiles
_BARRIER_BYTES = 16  # for each stage
_MAX_STAGES = 16
_MAX_COORDINATE = 2**31 - 1024  # TMA's are signed 32-bit numbers, and a tile may hang over the edge


class Loop(NamedTuple):
    """What a kernel asks of the main loop."""

    m: int
    n: int
    k_steps: int  # the stages that one pass over k takes
    row_elements: int  # of the longest row that TMA reads
    out_bytes: int
    work: float = 1  # a stage's arithmetic, relative to a plain product's
    two_level: bool = False  # whether each stage's sums are added to a second set of accumulators
    rows_128b_aligned: bool = True
    b_row_major: bool = False


class Geometry(NamedTuple):
    tile_m: int
    tile_n: int
    split: int
    cluster_m: int
    cluster_n: int
    stages: int
    blocks: int
    threads: int
    shared_bytes: int
    a_box: int  # the rows that one TMA load moves
    b_box: int
    by_tma: bool  # whether TMA can store C


def shared_bytes(tiling: Tiling, stages: int) -> int:
    """The stages with their barriers, and two output chunks of 128 bytes for every row of the tile."""
    return stages * (STAGE_ROW_BYTES * (tiling.tile_m + tiling.tile_n) + _BARRIER_BYTES) + 2 * 128 * tiling.tile_m


def _default_stages(tiling: Tiling, loop: Loop, max_shared: int) -> int:
    stages = 8 if loop.k_steps > 32 else 6
    while stages > 2 and shared_bytes(tiling, stages) > max_shared:
        stages -= 1
    return stages


def _objection(tiling: Tiling, stages: int, loop: Loop, max_shared: int) -> str | None:
    """Why this tiling cannot run, if it cannot."""
    tile = f"a {tiling.tile_m}x{tiling.tile_n} tile"
    if sum(extent > 1 for extent in (tiling.split, tiling.cluster_m, tiling.cluster_n)) > 1:
        return "only one of split, cluster_m and cluster_n may be above 1"
    if tiling.split > loop.k_steps:
        return f"split={tiling.split} needs a step of k for each block, and there are only {loop.k_steps}"
    if (needed := shared_bytes(tiling, stages)) > max_shared:
        return f"{stages} stages of {tile} need {needed} bytes of shared memory, and the limit is {max_shared}"
    if stages * STAGE_ROW_BYTES * (tiling.tile_m + tiling.tile_n) < 4 * tiling.tile_m * tiling.tile_n:
        return f"the accumulators of {tile} leave through the stages, and {stages} are too few to hold them"
    return None


def _legal_tilings(given: Mapping[str, Any], loop: Loop, max_shared: int) -> dict[Tiling, int]:
    """Every tiling that agrees with the given parameters and can run, with its stages."""
    for name, choices in CHOICES.items():
        if name in given and not (type(given[name]) is int and given[name] in choices):
            raise Skip(f"{name} must be one of {', '.join(map(str, choices))}, not {given[name]}")
    if "stages" in given and not (type(given["stages"]) is int and 2 <= given["stages"] <= _MAX_STAGES):
        raise Skip(f"stages must be a whole number from 2 to {_MAX_STAGES}, not {given['stages']}")

    legal, objections = {}, []
    for values in product(*([given[name]] if name in given else choices for name, choices in CHOICES.items())):
        tiling = Tiling(*values)
        stages = given.get("stages") or _default_stages(tiling, loop, max_shared)
        if objection := _objection(tiling, stages, loop, max_shared):
            objections.append(objection)
        else:
            legal[tiling] = stages
    if not legal:
        raise Skip(objections[0])  # that of the smallest tiling, which asks for the least
    return legal


def _b_box(tiling: Tiling, loop: Loop) -> int:
    """A row-major B comes in boxes of 64 columns. A cluster shares out whole boxes if it can, else their rows."""
    if not loop.b_row_major:
        return tiling.tile_n // tiling.cluster_m
    return 64 if tiling.tile_n // 64 % tiling.cluster_m == 0 else 64 // tiling.cluster_m


def geometry(given: Mapping[str, Any], loop: Loop, sms: int, max_shared: int) -> Geometry:
    """The legal tiling with the least estimated time, and its launch."""
    if max(loop.m, loop.n, loop.row_elements) >= _MAX_COORDINATE:
        raise Skip("TMA's 32-bit coordinates cannot address a matrix of this size")
    legal = _legal_tilings(given, loop, max_shared)
    problem = (loop.m, loop.n, loop.k_steps, sms, loop.rows_128b_aligned, loop.work, loop.two_level)
    tiling = min(legal, key=lambda tiling: estimate(tiling, *problem))

    # Blocks are persistent, so launch the fewest that need no extra wave. A split has a cluster for every tile.
    tile_m, tile_n, split, cluster_m, cluster_n = tiling
    cluster = split * cluster_m * cluster_n
    groups = math.ceil(loop.m / (tile_m * cluster_m)) * math.ceil(loop.n / (tile_n * cluster_n))
    waves = 1 if split > 1 else math.ceil(groups / max(1, sms // cluster))
    return Geometry(
        **tiling._asdict(),
        stages=legal[tiling],
        blocks=cluster * math.ceil(groups / waves),
        threads=2 * tile_m + 128,  # a consumer warpgroup for every 64 rows, and the producer's
        shared_bytes=shared_bytes(tiling, legal[tiling]),
        a_box=tile_m // cluster_n,
        b_box=_b_box(tiling, loop),
        by_tma=loop.n * loop.out_bytes % 16 == 0,
    )


def wgmma(
    given: Mapping[str, Any],
    T: Any,
    Out: Any,
    m: int,
    n: int,
    k: int,
    b_row_major: bool,
    rows_128b_aligned: bool,
    sms: int,
    max_shared: int,
) -> Geometry:
    k_steps = math.ceil(k * T.size / STAGE_ROW_BYTES)
    loop = Loop(m, n, k_steps, k, Out.size, 1, T.name == "fp8", rows_128b_aligned, b_row_major)
    return geometry(given, loop, sms, max_shared)


def limb(given: Mapping[str, Any], m: int, n: int, pitch: int, sms: int, max_shared: int) -> Geometry:
    """A row is four planes of `pitch` bytes."""
    return geometry(given, Loop(m, n, pitch // STAGE_ROW_BYTES, 4 * pitch, out_bytes=4), sms, max_shared)


def split(given: Mapping[str, Any], m: int, n: int, pitch: int, sms: int, max_shared: int) -> Geometry:
    """A value is two halves of two bytes, and a stage takes six products in place of four."""
    loop = Loop(m, n, 4 * pitch // STAGE_ROW_BYTES, 2 * pitch, out_bytes=4, work=1.5, two_level=True)
    return geometry(given, loop, sms, max_shared)


def fallback(use_naive: bool) -> str | None:
    """Sends a product to `naive_gemm` when it is so thin that padding would outgrow its operands."""
    return "naive_gemm" if use_naive else None
