"""The geometry of the Hopper products: which tilings are legal, which is best, and the launch that it needs.

tiling.cuh asserts that it agrees with the result.
"""

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

from pipeline import Skip
from pipeline.schema.dtypes import DType

from .cost import demand, estimate, stacked
from .tiling import STAGE_ROW_BYTES, Loop, Tiling, cdiv, launched_clusters, resident_clusters


class Choices(NamedTuple):
    """The values that a kernel allows for each field of its tiling, with the plainest first."""

    tile_m: tuple[int, ...] = (64, 128, 192, 256, 8, 16, 32)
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
# The widest tile whose accumulators fit, by the number of consumer warpgroups that share the registers.
_WIDEST = {1: 256, 2: 256, 3: 200, 4: 136}
_WIDEST_TWO_LEVEL = {1: 256, 2: 256, 3: 112, 4: 64}


class Schedule(IntEnum):
    PERSISTENT = 0
    ONE_TILE = 1
    STREAM_K = 2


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
    blocks: int
    threads: int
    shared_bytes: int
    a_box: int  # the rows that one TMA load moves
    b_box: int
    c_aligned: bool  # whether TMA can store C
    handover_words: int  # stream-K's workspace
    loop_ns: float  # the estimated time


def plain_loop(dtype: DType, m: int, n: int, k: int) -> Loop:
    """For an ordinary product, with k along the rows of both operands."""
    row_bytes, out_bytes = k * dtype.size, 4 if dtype.name in ("tf32", "int8") else 2
    loop = Loop(m, n, cdiv(row_bytes, STAGE_ROW_BYTES), out_bytes, rows_128b_aligned=row_bytes % 128 == 0)
    return loop._replace(two_level=dtype.name == "fp8", is_integer=dtype.is_integer)


def schedule_of(tiling: Tiling, loop: Loop, sms: int) -> Schedule:
    if tiling.stream_k:
        return Schedule.STREAM_K
    is_one_wave = loop.layers == 1 and loop.cluster_tiles(tiling) <= resident_clusters(tiling.cluster, sms)
    return Schedule.ONE_TILE if is_one_wave or tiling.split > 1 else Schedule.PERSISTENT


def _stage_bytes(tiling: Tiling) -> int:
    return STAGE_ROW_BYTES * (tiling.tile_m + tiling.tile_n)


def shared_bytes(tiling: Tiling, schedule: Schedule, stages: int) -> int:
    """The stages with their barriers, and each warp's buffers for output: two if Hopper has the room, else one."""
    ring, buffer = stages * (_stage_bytes(tiling) + 16), 4 * tiling.warpgroups * _CHUNK_BYTES
    if schedule == Schedule.ONE_TILE:
        return ring + (64 * STAGE_ROW_BYTES if tiling.tile_m < 64 else 16)
    return ring + (2 * buffer if ring + 2 * buffer <= 227 * 1024 else buffer)


@cache
def _default_stages(tile_m: int, tile_n: int, schedule: Schedule, max_shared: int) -> int:
    """Twelve, or more if they are small, as far as they fit."""
    tiling = Tiling(tile_m, tile_n)
    stages = min(max(12, 96 * 1024 // _stage_bytes(tiling)), _MAX_STAGES, max_shared // _stage_bytes(tiling))
    while stages > 2 and shared_bytes(tiling, schedule, stages) > max_shared:
        stages -= 1
    return max(2, stages)


def _shape_objection(tiling: Tiling, loop: Loop) -> str | None:
    """Why the instructions or the registers rule this tiling out, if they do."""
    width = tiling.tile_n
    if tiling.cluster > tiling.split > 1:
        return "with split above 1, cluster_m and cluster_n must be 1"
    if tiling.cluster_m * tiling.cluster_n > 4:
        return "at most 4 blocks share their loads; lower cluster_m or cluster_n"
    if tiling.stream_k and tiling.split > 1:
        return "stream_k and split both share out k; choose one"
    if tiling.split > loop.k_steps:
        return f"split={tiling.split} needs a step of k for each block, and there are only {loop.k_steps}"
    if tiling.stream_k and loop.k_steps > 2**14:
        return f"stream_k takes at most {2**14} steps of k, and there are {loop.k_steps}"
    if tiling.tile_m < 64 and (tiling.swap or loop.m > tiling.tile_m or tiling.cluster > tiling.split):
        return f"tile_m={tiling.tile_m} is for an m of at most that, with no swap, cluster_m or cluster_n"
    if width > (widest := (_WIDEST_TWO_LEVEL if loop.two_level else _WIDEST)[tiling.warpgroups]):
        return f"with tile_m={tiling.tile_m} the registers hold a tile_n of at most {widest}"
    if loop.b_row_major and not tiling.swap and width % 64:
        return "with layout=nn and no swap, tile_n must be a multiple of 64"
    if width % 16 and ((loop.is_integer and width > 32) or (loop.two_level and width > 192)):
        return f"with this type, so wide a tile_n must be a multiple of 16, not {width}"
    return None


def _memory_objection(tiling: Tiling, schedule: Schedule, stages: int, loop: Loop, max_shared: int) -> str | None:
    tile = f"a {tiling.tile_m}x{tiling.tile_n} tile"
    if (needed := shared_bytes(tiling, schedule, stages)) > max_shared:
        return f"{stages} stages of {tile} need {needed} bytes of shared memory, and the limit is {max_shared}"
    if tiling.split > 1:
        row_bytes = 32 * tiling.split * cdiv(tiling.tile_n // 8, tiling.split)
    else:
        row_bytes = 128 * cdiv(tiling.tile_n * loop.out_bytes, 128)
    if stages * _stage_bytes(tiling) < max(16, tiling.tile_m) * row_bytes:
        return f"the accumulators of {tile} leave through the stages, and {stages} are too few to hold them"
    return None


def _check_given(given: Mapping[str, Any], allowed: Choices) -> None:
    for name, choices in allowed._asdict().items():
        if name in given and not (type(given[name]) is type(choices[0]) and given[name] in choices):
            listed = ", ".join(str(choice).lower() for choice in sorted(choices))
            wanted = "a multiple of 8, up to 256" if choices == ANY_TILING.tile_n else f"one of {listed}"
            raise Skip(f"{name} must be {wanted}, not {given[name]}")
    if "stages" in given and not (type(given["stages"]) is int and 2 <= given["stages"] <= _MAX_STAGES):
        raise Skip(f"stages must be a whole number from 2 to {_MAX_STAGES}, not {given['stages']}")


def _candidates(given: Mapping[str, Any], allowed: Choices, loop: Loop, sms: int) -> Iterator[Tiling]:
    """The tilings that agree with the given parameters. Unless it is given, a choice that cannot pay is left out."""
    if given.keys() & {"tile_m", "tile_n", "cluster_m", "cluster_n"}:
        given = {"swap": False, **given}  # a given extent counts along the dimension that it is named for

    def options(name: str, pays: Callable[[Any], bool] = lambda _: True) -> list[Any]:
        choices = getattr(allowed, name)
        return [given[name]] if name in given else [value for value in choices if value == choices[0] or pays(value)]

    def for_tile(tile: Tiling) -> Iterator[Tiling]:
        tiles = loop.cluster_tiles(tile)
        splits = options("split", lambda split: tiles <= resident_clusters(split, sms))
        clusters = [options(name, lambda size: size == 2 or tiles <= sms) for name in ("cluster_m", "cluster_n")]
        streams = options("stream_k", lambda _: tiles < 8 * sms and _has_room_for_stream_k(tile, loop, sms))
        for split, cluster_m, cluster_n, stream_k in product(splits, *clusters, streams):
            yield Tiling(tile.tile_m, tile.tile_n, split, cluster_m, cluster_n, tile.swap, stream_k)

    for swap in options("swap"):
        rows, cols = (loop.n, loop.m) if swap else (loop.m, loop.n)
        heights = options("tile_m", partial(_is_worth_its_height, rows=rows))
        widths = [width for width in options("tile_n") if "tile_n" in given or width < cols + 64]
        for tile_m, tile_n in product(heights, widths):
            yield from for_tile(Tiling(tile_m, tile_n, swap=swap))


def _is_worth_its_height(tile_m: int, rows: int) -> bool:
    return rows <= tile_m < 2 * max(rows, 8) if tile_m < 64 else tile_m < rows + 64


def _has_room_for_stream_k(tile: Tiling, loop: Loop, sms: int) -> bool:
    """Its workspace stays below the size of the operands."""
    return 4 * sms * 64 * tile.warpgroups * (tile.tile_n + 8) <= (loop.m + loop.n) * loop.k_steps * STAGE_ROW_BYTES


def legal_tilings(
    given: Mapping[str, Any], loop: Loop, sms: int, max_shared: int, allowed: Choices = ANY_TILING
) -> dict[Tiling, int]:
    """Every candidate that can run, with its stages."""
    _check_given(given, allowed)
    legal, first_objection = {}, None
    for tiling in _candidates(given, allowed, loop, sms):
        objection = _shape_objection(tiling, loop)
        if not objection:
            schedule = schedule_of(tiling, loop, sms)
            stages = given.get("stages") or _default_stages(tiling.tile_m, tiling.tile_n, schedule, max_shared)
            objection = _memory_objection(tiling, schedule, stages, loop, max_shared)
        if not objection:
            legal[tiling] = stages
        first_objection = first_objection or objection
    if not legal:
        raise Skip(str(first_objection))  # that of the plainest tiling, which asks for the least
    return legal


@lru_cache(1024, typed=True)
def _best(loop: Loop, sms: int, max_shared: int, allowed: Choices, /, **given: Any) -> tuple[Tiling, int, float]:
    legal = list(legal_tilings(given, loop, sms, max_shared, allowed).items())
    times = estimate(stacked([demand(tiling, stages, loop, sms) for tiling, stages in legal]))
    return *legal[int(times.argmin())], float(times.min())


def _box(tile: int, sharers: int, mn_major: bool, operand_rows: int, may_cut: bool) -> int:
    """An MN-major operand comes in boxes of 64 columns. Sharers take whole boxes, or else some rows of each."""
    if mn_major:
        return 64 if tile // 64 % sharers == 0 else 64 // sharers
    if may_cut:
        return min(tile, operand_rows)
    return tile if tile % (8 * sharers) else tile // sharers


def geometry(
    given: Mapping[str, Any], loop: Loop, sms: int, max_shared: int, allowed: Choices = ANY_TILING
) -> Geometry:
    """The legal tiling with the least estimated time, and its launch."""
    if max(loop.m, loop.n, loop.k_steps * STAGE_ROW_BYTES) >= MAX_COORDINATE:
        raise Skip("TMA's 32-bit coordinates cannot address a matrix of this size")
    tiling, stages, time = _best(loop, sms, max_shared, allowed, **given)
    schedule, (rows, cols) = schedule_of(tiling, loop, sms), loop.sides(tiling)
    may_cut = schedule == Schedule.ONE_TILE and tiling.cluster == tiling.split
    row_box = _box(tiling.tile_m, tiling.cluster_n, loop.b_row_major and tiling.swap, rows, may_cut)
    col_box = _box(tiling.tile_n, tiling.cluster_m, loop.b_row_major and not tiling.swap, cols, may_cut)
    blocks = tiling.cluster * launched_clusters(tiling, loop, sms)
    return Geometry(
        **tiling._asdict(),
        stages=stages,
        schedule=int(schedule),
        blocks=blocks,
        threads=128 * (tiling.warpgroups + 1),
        shared_bytes=shared_bytes(tiling, schedule, stages),
        a_box=col_box if tiling.swap else row_box,
        b_box=row_box if tiling.swap else col_box,
        c_aligned=loop.c_aligned,
        handover_words=blocks * 64 * tiling.warpgroups * (tiling.tile_n + 8) if tiling.stream_k else 0,
        loop_ns=time,
    )
