"""Estimates the time of a Hopper product under a tiling. geometry.py takes the legal tiling with the least.

`demand` counts what a tiling asks of the card, and `estimate` prices that with constants, which
`python -m benchmarks.hopper_rule` fits to recorded timings.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .tiling import BAND_ROWS, STAGE_ROW_BYTES, Loop, Tiling, cdiv, either, launched_clusters, resident_clusters

_SPARE_REGISTERS = np.array([192, 192, 120, 72])  # for sums and waiting output, with one to four consumer warpgroups
_L2_BYTES = 24e6  # that stay from one wave to the next


class Constants(NamedTuple):
    """Times are in nanoseconds, and rates in bytes for each. A row is 128 bytes of one operand in one stage."""

    launch: float = 1650
    cluster_launch: float = 11.1
    multicast_launch: float = 225
    persistent_launch: float = 166  # more, where a block has several tiles
    first_row: float = 7.65  # of the first stage, whose arrival nothing hides
    column: float = 0.984  # for a warpgroup to multiply one column of its tile by one stage
    crowding: float = 0.269  # the share that the power limit adds to that, with every SM busy
    shared_row: float = 0.161  # to read or write a row in shared memory
    arriving_row: float = 0.863  # for a row to cross from L2 to one SM
    warpgroup_step: float = 7.21  # for each warpgroup to start its products
    step_latency: float = 27.2
    two_level_latency: float = 71.1  # of waiting for each stage's sums
    two_level_column: float = 0.383  # of adding them, where no other warpgroup hides it
    load_latency: float = 1090
    multicast_latency: float = 2.12
    l2_rate: float = 6440
    merged_readers: float = 22.3  # requests for one row merge on their way to L2, down to about this many
    scattered_readers: float = 50.9  # the same under stream-K, whose blocks are at different places in k
    answer_rate: float = 6490  # of L2's answers, each of which serves one multicast or one group's plain requests
    grouped_readers: float = 2.38  # as merged_readers, for those plain requests
    misaligned: float = 1.28  # the factor on traffic where rows start within a line of L2
    dram_rate: float = 3170
    narrow_reads: float = 0.0207  # the share that DRAM loses where a tile is only 128 bytes of a row-major B wide
    request_share: float = 0.0196  # of the time that L2 needs for all requests, which adds to DRAM's
    tile: float = 754
    stored_element: float = 0.00162  # in each tile but the last
    exposed_chunk: float = 67.7  # more, for each warpgroup's chunk of output that cannot wait in registers
    last_element: float = 0.00214
    swapped_element: float = 0.0264  # more, where C's transpose is stored
    scattered_element: float = 0.0216  # more, where sums go straight from the registers
    partial_chunk: float = 200  # more, for each warpgroup, where a tile ends within a chunk of output
    reduction: float = 55.3
    reduced_element: float = 0.226
    scattered_steps: float = 0.0383  # the share that stream-K adds to the time of the tiles that it cuts
    handover: float = 880
    handed_element: float = 0.192
    overlap: float = 9.62  # limits on a step that act at once combine as a norm of this order
    dram_overlap: float = 7.37


H100 = Constants()


class Demand(NamedTuple):
    """Each field is a number, or an array with one for each tiling."""

    steps: Any  # of one block
    waves: Any
    stages: Any
    busy_share: Any  # of the SMs
    warpgroups: Any
    columns: Any  # that a warpgroup multiplies in a step
    two_level_columns: Any
    shared_rows: Any  # read and written in shared memory in a step
    stage_rows: Any
    loaded_rows: Any  # of those, the ones inside the operands
    a_rows: Any  # requested by all blocks in a step
    b_rows: Any
    a_readers: Any  # that request the same row at once
    b_readers: Any
    a_is_multicast: Any
    b_is_multicast: Any
    is_misaligned: Any
    splits_sectors: Any
    operand_bytes: Any
    reread_bytes: Any
    narrowness: Any  # 128 over the bytes that a tile takes of each row of a row-major B
    area: Any  # of a tile
    exposed_chunks: Any
    is_swapped: Any
    is_scattered: Any
    has_partial_chunk: Any
    split: Any
    multicast: Any
    cut_share: Any  # of the tiles, that stream-K cuts into runs
    handovers: Any  # that one block waits for


def _exposed_chunks(tiling: Tiling, loop: Loop) -> Any:
    """Those of a warp's chunks of output that leave before the next tile starts. epilogue.cuh has the exact count."""
    spare = _SPARE_REGISTERS[tiling.warpgroups - 1] - tiling.tile_n // (1 if loop.two_level else 2)
    spare -= 20 * tiling.stream_k
    return np.maximum(0, cdiv(tiling.tile_n * loop.out_bytes, 128) - np.clip(spare // 16, 0, 4))


def demand(tiling: Tiling, stages: Any, loop: Loop, sms: int) -> Demand:
    rows, cols = loop.sides(tiling)
    tiles = loop.cluster_tiles(tiling)
    clusters = np.minimum(launched_clusters(tiling, loop, sms), resident_clusters(tiling.cluster, sms))
    waves = either(tiling.stream_k, tiles / clusters, cdiv(tiles, clusters))
    # The tiles in flight form a rectangle, which is at most one band high unless it spans the whole width.
    down, across = cdiv(rows, tiling.tile_m * tiling.cluster_m), cdiv(cols, tiling.tile_n * tiling.cluster_n)
    in_flight = np.minimum(clusters, down * across)
    high = np.minimum(down, np.maximum(BAND_ROWS // (tiling.tile_m * tiling.cluster_m), in_flight / across))
    a_rows, b_rows = rows / (down * tiling.cluster_m), cols / (across * tiling.cluster_n)
    row_bytes = loop.k_steps * STAGE_ROW_BYTES
    operand_bytes = loop.layers * (loop.m + loop.n) * row_bytes
    wave_bytes = (rows * high / down + cols * in_flight / high / across) * row_bytes
    blocks = clusters * tiling.cluster
    is_transposable = loop.out_bytes == 2 and loop.c_aligned
    return Demand(
        steps=waves * loop.passes * cdiv(loop.k_steps, tiling.split),
        waves=np.maximum(1, waves),
        stages=stages,
        busy_share=blocks / sms,
        warpgroups=tiling.warpgroups,
        columns=loop.work * tiling.tile_n,
        two_level_columns=loop.two_level * tiling.tile_n,
        shared_rows=loop.work * tiling.warpgroups * (64 + tiling.tile_n) + a_rows + b_rows,
        stage_rows=tiling.tile_m + tiling.tile_n,
        loaded_rows=np.minimum(rows, tiling.tile_m) + np.minimum(cols, tiling.tile_n),
        a_rows=blocks * a_rows / tiling.cluster_n,
        b_rows=blocks * b_rows / tiling.cluster_m,
        a_readers=in_flight / high,
        b_readers=high,
        a_is_multicast=tiling.cluster_n > 1,
        b_is_multicast=tiling.cluster_m > 1,
        is_misaligned=not loop.rows_128b_aligned,
        splits_sectors=not (loop.rows_128b_aligned or loop.rows_32b_aligned),
        operand_bytes=operand_bytes,
        reread_bytes=np.maximum(0, waves * wave_bytes - operand_bytes) * np.minimum(1, wave_bytes / _L2_BYTES),
        narrowness=loop.b_row_major * 64 / either(tiling.swap, tiling.tile_m, tiling.tile_n),
        area=a_rows * b_rows,
        exposed_chunks=tiling.warpgroups * _exposed_chunks(tiling, loop),
        is_swapped=tiling.swap,
        is_scattered=(tiling.tile_n * loop.out_bytes < 128) | (tiling.swap & (not is_transposable)),
        has_partial_chunk=tiling.tile_n * loop.out_bytes % 128 > 0,
        split=tiling.split,
        multicast=tiling.cluster_m * tiling.cluster_n,
        cut_share=either(tiling.stream_k, np.minimum(1, (clusters + tiles % clusters) / tiles), 0),
        handovers=either(tiling.stream_k, np.maximum(1, clusters / tiles), 0),
    )


def stacked(demands: Sequence[Demand]) -> Demand:
    return Demand(*np.array(demands, float).T)


def _together(order: float, *limits: Any) -> Any:
    return sum(limit**order for limit in limits) ** (1 / order)


def _l2_bytes(d: Demand, a_merging: Any, b_merging: Any) -> Any:
    """In a step, where requests for one row merge at these rates. They do not if it starts within a sector."""
    a_merged = 1 + (d.a_readers - 1) * either(d.splits_sectors, 0, a_merging)
    b_merged = 1 + (d.b_readers - 1) * either(d.splits_sectors, 0, b_merging)
    return STAGE_ROW_BYTES * (d.a_rows / a_merged + d.b_rows / b_merged)


def _step_time(d: Demand, c: Constants) -> Any:
    merging, grouping = 1 / either(d.handovers, c.scattered_readers, c.merged_readers), 1 / c.grouped_readers
    l2 = _l2_bytes(d, merging, merging) * either(d.is_misaligned, c.misaligned, 1) / c.l2_rate
    answers = _l2_bytes(d, (1 - d.a_is_multicast) * grouping, (1 - d.b_is_multicast) * grouping) / c.answer_rate
    multiplying = d.columns * c.column * (1 + c.crowding * d.busy_share)
    adding = multiplying + c.two_level_latency + c.two_level_column * d.two_level_columns
    arithmetic = np.maximum(d.warpgroups * (multiplying + c.warpgroup_step), c.shared_row * d.shared_rows)
    waiting = either(d.two_level_columns, adding, c.step_latency)
    latency = (c.load_latency + c.multicast_latency * (d.multicast - 1)) / (d.stages - 1)
    return _together(c.overlap, arithmetic, waiting, latency, l2, answers, c.arriving_row * d.loaded_rows)


def estimate(d: Demand, c: Constants = H100) -> Any:
    """In nanoseconds."""
    dram = (d.operand_bytes + d.reread_bytes) * (1 + c.narrow_reads * d.narrowness) / c.dram_rate
    dram += c.request_share * d.steps * _l2_bytes(d, 0, 0) / c.answer_rate
    loop = _together(c.dram_overlap, d.steps * _step_time(d, c), dram) * (1 + c.scattered_steps * d.cut_share)
    start = c.launch + c.cluster_launch * (d.split > 1) + c.multicast_launch * (d.multicast > 1)
    start += c.persistent_launch * (d.waves > 1) + c.first_row * d.stage_rows
    storing = (d.waves - 1) * (c.tile + c.stored_element * d.area + c.exposed_chunk * d.exposed_chunks)
    storing += c.last_element * d.area / d.split
    reducing = c.reduction * d.split + c.reduced_element * d.area
    scattering = (d.is_swapped * c.swapped_element + d.is_scattered * c.scattered_element) * d.area
    scattering += d.has_partial_chunk * c.partial_chunk * d.warpgroups
    sharing = d.waves * either(d.split > 1, reducing, scattering)
    return start + loop + storing + sharing + d.handovers * (c.handover + c.handed_element * d.area)
