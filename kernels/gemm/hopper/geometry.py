"""The geometry of the Hopper products: which tilings are legal, which is best, and the launch that it needs.

tiling.cuh asserts that it agrees with the result.
"""

import math
import operator
from collections.abc import Mapping
from enum import IntEnum
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from pipeline import Skip
from pipeline.schema.dtypes import DType

from .cost import demand, estimate
from .loads import loads
from .tiling import (
    BAND_ROWS,
    STAGE_ROW_BYTES,
    Loop,
    Tiling,
    cdiv,
    either,
    has_one_tile,
    launched_clusters,
    resident_clusters,
)


class Choices(NamedTuple):
    """The values that a kernel allows for each field of its tiling, with the plainest first."""

    tile_m: tuple[int, ...] = (64, 128, 192, 256)
    tile_n: tuple[int, ...] = tuple(range(8, 257, 8))
    split: tuple[int, ...] = tuple(range(1, 9))
    cluster_m: tuple[int, ...] = (1, 2, 4)
    cluster_n: tuple[int, ...] = (1, 2, 4)
    swap: tuple[bool, ...] = (False, True)
    stream_k: tuple[bool, ...] = (False, True)


ANY_TILING = Choices()
MAX_COORDINATE = 2**31 - 1024  # TMA's are signed 32-bit numbers, and a tile may hang over the edge
_MAX_STAGES = 32
_CHUNK_BYTES = 16 * 128  # a warp's output leaves in such pieces
# The widest tile whose accumulators fit, where one to four consumer warpgroups share the registers.
_WIDEST = np.array([256, 256, 200, 136])
_WIDEST_TWO_LEVEL = np.array([256, 256, 176, 112])
_WIDEST_UNHALVED = np.array([192, 192, 120, 72])  # a wider two-level tile is multiplied in two halves


class Schedule(IntEnum):
    PERSISTENT = 0
    ONE_TILE = 1
    STREAM_K = 2


class Order(IntEnum):
    AS_LAUNCHED = 0
    GROUPS_IN_COLUMNS = 1
    GROUPS_IN_ROWS = 2


class HeadStart(IntEnum):
    NONE = 0
    OWN_ROWS_OF_B = 1
    FIRST_WAVE = 2


class Geometry(NamedTuple):
    tile_m: int
    tile_n: int
    split: int
    cluster_m: int
    cluster_n: int
    swap: bool
    stream_k: bool
    stages: int
    schedule: int
    order: int
    head_start: int
    wave_m: int  # the rows of A and of B in the first wave of tiles
    wave_n: int
    blocks: int
    threads: int
    shared_bytes: int
    a_box: int  # this and the next four are loads.py's
    b_box: int
    trims: bool
    a_edge_box: int
    b_edge_box: int
    c_aligned: bool  # whether TMA can store C
    handover_words: int  # stream-K's workspace
    loop_ns: float  # the estimated time


def plain_loop(dtype: DType, m: int, n: int, k: int, b_row_major: bool = False) -> Loop:
    """For an ordinary product whose operands are read where they lie."""
    row_bytes, out_bytes = k * dtype.size, 4 if dtype.name in ("tf32", "int8") else 2
    alignment = math.gcd(row_bytes, n * dtype.size) if b_row_major else row_bytes
    return Loop(
        m,
        n,
        cdiv(row_bytes, STAGE_ROW_BYTES),
        out_bytes,
        two_level=dtype.name == "fp8",
        is_integer=dtype.is_integer,
        rows_128b_aligned=alignment % 128 == 0,
        rows_32b_aligned=alignment % 32 == 0,
        b_row_major=b_row_major,
    )


def schedule_of(tiling: Tiling, loop: Loop, sms: int) -> Schedule:
    if tiling.stream_k:
        return Schedule.STREAM_K
    return Schedule.ONE_TILE if has_one_tile(tiling, loop, sms) else Schedule.PERSISTENT


def _order(tiling: Tiling, loop: Loop, sms: int) -> Order:
    """A group of SMs shares the operand that is not multicast. In a short k, that does not pay for its arithmetic."""
    rows, cols = loop.sides(tiling)
    is_one_line = rows <= tiling.tile_m * tiling.cluster_m or cols <= tiling.tile_n * tiling.cluster_n
    has_plain_loads = tiling.split == 1 and 1 in (tiling.cluster_m, tiling.cluster_n)
    if is_one_line or loop.is_short or not (has_plain_loads and has_one_tile(tiling, loop, sms)):
        return Order.AS_LAUNCHED
    return Order.GROUPS_IN_ROWS if tiling.cluster_m > 1 else Order.GROUPS_IN_COLUMNS


def _head_start(tiling: Tiling, loop: Loop, schedule: Schedule) -> HeadStart:
    # Under stream-K each block starts at a place of its own in k. With a row-major B, asking ahead is slower.
    if schedule == Schedule.STREAM_K or loop.b_row_major:
        return HeadStart.NONE
    is_unshared = schedule == Schedule.ONE_TILE and tiling.cluster == tiling.split
    spans_m = loop.m <= (tiling.tile_n if tiling.swap else tiling.tile_m)
    return HeadStart.OWN_ROWS_OF_B if is_unshared and spans_m else HeadStart.FIRST_WAVE


def _first_wave(tiling: Tiling, loop: Loop, schedule: Schedule, blocks: int) -> tuple[int, int]:
    """The rows of A and of B that the blocks' first tiles read."""
    rows, cols = loop.sides(tiling)
    if schedule != Schedule.ONE_TILE:
        rows = min(rows, BAND_ROWS)
        cols = min(cols, cdiv(blocks, cdiv(rows, tiling.tile_m)) * tiling.tile_n)
    return (cols, rows) if tiling.swap else (rows, cols)


def _stage_bytes(tiling: Tiling) -> Any:
    return STAGE_ROW_BYTES * (tiling.tile_m + tiling.tile_n)


def shared_bytes(tiling: Tiling, is_one_tile: Any, stages: Any) -> Any:
    """The stages with their barriers, and each warp's buffers for output: two if Hopper has the room, else one."""
    ring, buffer = stages * (_stage_bytes(tiling) + 16), 4 * tiling.warpgroups * _CHUNK_BYTES
    buffers = either(ring + 2 * buffer <= 227 * 1024, 2 * buffer, buffer)
    return ring + either(is_one_tile, 16, buffers)


@cache
def _default_stages(max_shared: int) -> np.ndarray:
    """Twelve, as far as they fit: more slow DRAM down. The indices: is_one_tile, tile_m / 8 and tile_n / 8."""
    is_one_tile, tile_m, tile_n = np.indices((2, 33, 33))
    tiling = Tiling(8 * tile_m, 8 * np.maximum(tile_n, 1))
    stages = np.full_like(tile_m, 12)
    for _ in range(10):
        stages -= (stages > 2) & (shared_bytes(tiling, is_one_tile, stages) > max_shared)
    return stages


def _widest(tiling: Tiling, loop: Loop) -> Any:
    return (_WIDEST_TWO_LEVEL if loop.two_level else _WIDEST)[tiling.warpgroups - 1]


def _objections(tiling: Tiling, is_one_tile: Any, stages: Any, loop: Loop, max_shared: int) -> dict[str, Any]:
    """What the instructions, the registers and shared memory rule out: each reason, and whether it applies."""
    tile_m, tile_n, split, cluster_m, cluster_n, swap, stream_k = tiling
    sharers = cluster_m * cluster_n
    finest = 32 if loop.is_integer else _WIDEST_UNHALVED[tiling.warpgroups - 1] if loop.two_level else 256
    # Partial sums may lie anywhere in the stages, and a warp's chunks of output lie within one.
    holds_sums = 32 * tile_m * split * cdiv(tile_n // 8, split) <= stages * _stage_bytes(tiling)
    stage_warps = _stage_bytes(tiling) // (_CHUNK_BYTES * cdiv(tile_n * loop.out_bytes, 128))
    is_held = either(split > 1, holds_sums, 4 * tiling.warpgroups <= stages * stage_warps)
    return {
        "with split above 1, cluster_m and cluster_n must be 1": (split > 1) & (sharers > 1),
        "at most 4 blocks share their loads; lower cluster_m or cluster_n": sharers > 4,
        "stream_k and split both share out k; choose one": stream_k & (split > 1),
        "split={split} needs a step of k for each block, and there are only {k_steps}": split > loop.k_steps,
        "stream_k takes at most 16384 steps of k, and there are {k_steps}": stream_k & (loop.k_steps > 2**14),
        "with tile_m={tile_m} the registers hold a tile_n of at most {widest}": tile_n > _widest(tiling, loop),
        "with layout=nn and no swap, tile_n must be a multiple of 64": (
            loop.b_row_major and either(swap, False, tile_n % 64 > 0)
        ),
        "with this type, so wide a tile_n must be a multiple of 16, not {tile_n}": (tile_n % 16 > 0)
        & (tile_n > finest),
        "{stages} stages of a {tile_m}x{tile_n} tile need {needed} bytes of shared memory, and the limit is {limit}": (
            shared_bytes(tiling, is_one_tile, stages) > max_shared
        ),
        "the sums of a {tile_m}x{tile_n} tile leave through the stages, and {stages} are too few to hold them": (
            np.logical_not(is_held)
        ),
    }


def _check_given(given: Mapping[str, Any], allowed: Choices) -> None:
    for name, choices in allowed._asdict().items():
        if name in given and not (type(given[name]) is type(choices[0]) and given[name] in choices):
            listed = ", ".join(str(choice).lower() for choice in sorted(choices))
            wanted = "a multiple of 8, up to 256" if choices == ANY_TILING.tile_n else f"one of {listed}"
            raise Skip(f"{name} must be {wanted}, not {given[name]}")
    if "stages" in given and not (type(given["stages"]) is int and 2 <= given["stages"] <= _MAX_STAGES):
        raise Skip(f"stages must be a whole number from 2 to {_MAX_STAGES}, not {given['stages']}")


@lru_cache(1024, typed=True)
def _combinations(allowed: Choices, /, **given: Any) -> Tiling:
    """The tilings that agree with the given parameters, from the plainest. Of one, the fields are plain numbers."""
    order = ("swap", "tile_m", "tile_n", "split", "cluster_m", "cluster_n", "stream_k")
    axes = [[given[name]] if name in given else getattr(allowed, name) for name in order]
    every = Tiling(**{name: axis.ravel() for name, axis in zip(order, np.meshgrid(*axes, indexing="ij"), strict=True)})
    # Most are illegal for any shape. Of those only the first is kept, to say why if no other is left.
    sharers = every.cluster_m * every.cluster_n
    is_kept = (sharers <= 4) & ((every.split == 1) | ((sharers == 1) & ~every.stream_k))
    is_kept[0] = True
    return every.only(is_kept) if is_kept.sum() > 1 else every.one(0)


def _candidates(given: Mapping[str, Any], allowed: Choices, loop: Loop, sms: int) -> Tiling:
    """The tilings that agree with the given parameters. Unless it is given, a choice that cannot pay is left out."""
    if given.keys() & {"tile_m", "tile_n", "cluster_m", "cluster_n"}:
        given = {"swap": False, **given}  # a given extent counts along the dimension that it is named for
    every = _combinations(allowed, **given)
    if not isinstance(every.tile_m, np.ndarray):
        return every
    tile = Tiling(every.tile_m, every.tile_n, swap=every.swap)
    (rows, cols), tiles = loop.sides(tile), loop.cluster_tiles(tile)
    shares_well = _shares_well(every, loop, tiles <= sms)
    pays = {
        "tile_m": every.tile_m < rows + 64,
        "tile_n": every.tile_n < cols + 64,
        "split": tiles <= resident_clusters(every.split, sms),
        "cluster_m": ((every.cluster_m == 2) | (tiles <= sms)) & shares_well,
        "cluster_n": ((every.cluster_n == 2) | (tiles <= sms)) & shares_well,
        # Stream-K's cost is known only for stages of a plain product's work, which split_gemm's are not.
        "stream_k": (loop.work == 1) & (tiles < 8 * sms) & _has_room_for_stream_k(tile, loop, sms),
    }
    is_kept = np.ones(len(tiles), bool)
    for name in pays.keys() - given.keys():
        is_kept &= pays[name] | (getattr(every, name) == getattr(allowed, name)[0])
    return every.only(is_kept)


def _shares_well(tiling: Tiling, loop: Loop, is_one_wave: Any) -> Any:
    """In a short k with aligned rows, sharing loads saves less than its estimate, and the more so the more is shared.

    So at most two blocks share. With one tile each, they do not share an operand that has twice the other's rows.
    """
    if not (loop.is_short and loop.rows_128b_aligned):
        return True
    shares_large_a = (tiling.cluster_n > 1) & (tiling.tile_m >= 2 * tiling.tile_n)
    shares_large_b = (tiling.cluster_m > 1) & (tiling.tile_n >= 2 * tiling.tile_m)
    return (tiling.cluster_m * tiling.cluster_n <= 2) & ~(is_one_wave & (shares_large_a | shares_large_b))


def _has_room_for_stream_k(tile: Tiling, loop: Loop, sms: int) -> Any:
    """Its workspace stays below the size of the operands."""
    return 4 * sms * 64 * tile.warpgroups * (tile.tile_n + 8) <= (loop.m + loop.n) * loop.k_steps * STAGE_ROW_BYTES


def _stages(given: Mapping[str, Any], tiling: Tiling, is_one_tile: Any, loop: Loop, max_shared: int) -> Any:
    usual = _default_stages(max_shared)[either(is_one_tile, 1, 0), tiling.tile_m // 8, tiling.tile_n // 8]
    if loop.is_short:  # a longer ring of large stages is up to 8% slower there
        usual = either(is_one_tile & (tiling.tile_m + tiling.tile_n >= 192), np.minimum(usual, 6), usual)
    return np.full_like(usual, given["stages"])[()] if "stages" in given else usual


def _is_outclassed(tiling: Tiling, stages: Any, loop: Loop) -> Any:
    """Two kinds of tile that run up to 12% slower than a rival with a like estimate, and were never the fastest.

    Of three stages, one is being multiplied and one is not yet released, so only one is loading. And a lone warpgroup's
    wide tile loads more than a square one of its area, which pays only in a thin product.
    """
    is_oblong = (tiling.tile_m == 64) & (tiling.tile_n > 192)
    return (stages <= 3) | (is_oblong & (min(loop.m, loop.n) > 256))


def _require_legal(given: Mapping[str, Any], tiling: Tiling, loop: Loop, sms: int, max_shared: int) -> int:
    """Returns the stages of one tiling, or raises Skip with the first objection to it."""
    is_one_tile = has_one_tile(tiling, loop, sms)
    stages = int(_stages(given, tiling, is_one_tile, loop, max_shared))
    for reason, applies in _objections(tiling, is_one_tile, stages, loop, max_shared).items():
        if applies:
            memory = {"stages": stages, "needed": shared_bytes(tiling, is_one_tile, stages), "limit": max_shared}
            raise Skip(reason.format(**tiling._asdict(), **memory, k_steps=loop.k_steps, widest=_widest(tiling, loop)))
    return stages


def _legal(given: Mapping[str, Any], loop: Loop, sms: int, max_shared: int, allowed: Choices) -> tuple[Tiling, Any]:
    """The candidates that can run, and their stages. Outclassed tiles are left out, unless the tile is constrained."""
    _check_given(given, allowed)
    found = _candidates({name: given[name] for name in given if name in Tiling._fields}, allowed, loop, sms)
    if not isinstance(found.tile_m, np.ndarray):
        return found, _require_legal(given, found, loop, sms, max_shared)
    is_one_tile = has_one_tile(found, loop, sms)
    stages = _stages(given, found, is_one_tile, loop, max_shared)
    is_legal = ~reduce(operator.or_, _objections(found, is_one_tile, stages, loop, max_shared).values())
    if not is_legal.any():
        _require_legal(given, found.one(0), loop, sms, max_shared)  # the plainest tiling asks for the least
    is_worthwhile = is_legal & ~_is_outclassed(found, stages, loop)
    is_free = not given.keys() & {"tile_m", "tile_n", "stages"}
    is_kept = is_worthwhile if is_free and is_worthwhile.any() else is_legal
    return found.only(is_kept), stages[is_kept]


@lru_cache(1024, typed=True)
def _best(loop: Loop, sms: int, max_shared: int, allowed: Choices, /, **given: Any) -> tuple[Tiling, int, float]:
    found, stages = _legal(given, loop, sms, max_shared, allowed)
    times = estimate(demand(found, stages, loop, sms))
    if not np.ndim(times):
        return found, stages, float(times)
    row = int(times.argmin())
    return found.one(row), int(stages[row]), float(times[row])


def geometry(
    given: Mapping[str, Any], loop: Loop, sms: int, max_shared: int, allowed: Choices = ANY_TILING
) -> Geometry:
    """The legal tiling with the least estimated time, and its launch."""
    if max(loop.m, loop.n, loop.k_steps * STAGE_ROW_BYTES) >= MAX_COORDINATE:
        raise Skip("TMA's 32-bit coordinates cannot address a matrix of this size")
    tiling, stages, time = _best(loop, sms, max_shared, allowed, **given)
    schedule = schedule_of(tiling, loop, sms)
    blocks = tiling.cluster * int(launched_clusters(tiling, loop, sms))
    wave_m, wave_n = _first_wave(tiling, loop, schedule, blocks)
    return Geometry(
        **tiling._asdict(),
        **loads(tiling, loop)._asdict(),
        stages=stages,
        schedule=int(schedule),
        order=int(_order(tiling, loop, sms)),
        head_start=int(_head_start(tiling, loop, schedule)),
        wave_m=wave_m,
        wave_n=wave_n,
        blocks=blocks,
        threads=128 * (tiling.warpgroups + 1),
        shared_bytes=shared_bytes(tiling, schedule == Schedule.ONE_TILE, stages),
        c_aligned=loop.c_aligned,
        handover_words=blocks * 64 * tiling.warpgroups * (tiling.tile_n + 8) if tiling.stream_k else 0,
        loop_ns=time,
    )
