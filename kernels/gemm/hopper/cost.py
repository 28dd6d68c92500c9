"""Estimates the time of a Hopper product under a tiling. geometry.py takes the legal tiling with the least.

`demand` counts what a tiling asks of the card, and `estimate` prices that with constants, which
`python -m benchmarks.hopper_rule` fits to recorded timings.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .tiling import STAGE_ROW_BYTES, Loop, Tiling, cdiv, cuts_boxes, either, launched_clusters, resident_clusters

_BAND_ROWS = 2048  # as in tiling.cuh
_L2_BYTES = 24e6  # that stay from one wave to the next


class Constants(NamedTuple):
    """Times are in nanoseconds, and rates in bytes for each. A row is 128 bytes of one operand in one stage."""

    launch: float = 1980
    cluster_launch: float = 5.23
    multicast_launch: float = 317
    first_row: float = 5.48  # of the first stage, whose arrival nothing hides
    column: float = 0.718  # for a warpgroup to multiply one column of its tile by one stage
    crowding: float = 0.672  # the share that the power limit adds to that, with every SM busy
    shared_row: float = 0.175  # to read or write a row in shared memory
    warpgroup_step: float = 10.5  # for each warpgroup to start its products
    step_latency: float = 26.8
    two_level_latency: float = 77.8  # of waiting for each stage's sums
    two_level_column: float = 0.185  # of adding them, where no other warpgroup hides it
    load_latency: float = 928
    multicast_latency: float = 2.17
    empty_row: float = 0.327  # for TMA to fill a row beyond an operand's end with zeros
    l2_rate: float = 5510
    merged_readers: float = 15.2  # requests for one row merge on their way to L2, down to about this many
    scattered_readers: float = 37.9  # the same under stream-K, whose blocks are at different places in k
    misaligned: float = 1.41  # the factor on traffic where rows start within a line of L2
    dram_rate: float = 3190
    narrow_reads: float = 0.0285  # the share that DRAM loses where a tile is only 128 bytes of a row-major B wide
    reread_share: float = 1  # what an operand that a later wave reads again costs, relative to its first reading
    traffic_power: float = 0.00346  # the share of L2's time that adds to the arithmetic's, through the power limit
    tile: float = 405
    stored_element: float = 0.0343  # in each tile but the last
    last_element: float = 0.0179
    scattered_element: float = 0.0251  # more, where sums go straight from the registers
    partial_chunk: float = 119  # more, for each warpgroup, where a tile ends within a chunk of output
    reduction: float = 102
    reduced_element: float = 0.143
    stream_k: float = 1.03  # the factor on the loop's time under stream-K
    handover: float = 1110
    handed_element: float = 0.129
    overlap: float = 7.35  # limits on a step that act at once combine as a norm of this order
    dram_overlap: float = 3.72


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
    a_rows: Any  # requested by all blocks in a step
    b_rows: Any
    a_readers: Any  # that request the same row at once
    b_readers: Any
    is_misaligned: Any
    empty_a_rows: Any  # in a tile at the edge
    empty_b_rows: Any
    a_edge_share: Any  # of the slowest block's tiles
    b_edge_share: Any
    operand_bytes: Any
    reread_bytes: Any
    narrowness: Any  # 128 over the bytes that a tile takes of each row of a row-major B
    area: Any  # of a tile
    is_scattered: Any
    has_partial_chunk: Any
    split: Any
    multicast: Any
    handovers: Any  # that one block waits for


def demand(tiling: Tiling, stages: Any, loop: Loop, sms: int) -> Demand:
    rows, cols = loop.sides(tiling)
    tiles = loop.cluster_tiles(tiling)
    clusters = np.minimum(launched_clusters(tiling, loop, sms), resident_clusters(tiling.cluster, sms))
    waves = either(tiling.stream_k, tiles / clusters, cdiv(tiles, clusters))
    # The tiles in flight form a rectangle, which is at most one band high unless it spans the whole width.
    down, across = cdiv(rows, tiling.tile_m * tiling.cluster_m), cdiv(cols, tiling.tile_n * tiling.cluster_n)
    in_flight = np.minimum(clusters, down * across)
    high = np.minimum(down, np.maximum(_BAND_ROWS // (tiling.tile_m * tiling.cluster_m), in_flight / across))
    a_rows, b_rows = rows / (down * tiling.cluster_m), cols / (across * tiling.cluster_n)
    row_bytes = loop.k_steps * STAGE_ROW_BYTES
    operand_bytes = loop.layers * (loop.m + loop.n) * row_bytes
    wave_bytes = (rows * high / down + cols * in_flight / high / across) * row_bytes
    blocks = clusters * tiling.cluster
    is_transposable = loop.out_bytes == 2 and loop.c_aligned
    may_cut = cuts_boxes(tiling, loop, sms)

    def empty_rows(extent: Any, tile: Any, cluster: Any) -> Any:
        return either(may_cut & (extent < tile), 0, np.minimum(tile, -extent % (tile * cluster)))

    def edge_share(count: Any) -> Any:
        return np.minimum(1, 1 / waves + 1 / count)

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
        a_rows=blocks * a_rows / tiling.cluster_n,
        b_rows=blocks * b_rows / tiling.cluster_m,
        a_readers=in_flight / high,
        b_readers=high,
        is_misaligned=not loop.rows_128b_aligned,
        empty_a_rows=empty_rows(rows, tiling.tile_m, tiling.cluster_m),
        empty_b_rows=empty_rows(cols, tiling.tile_n, tiling.cluster_n),
        a_edge_share=edge_share(down),
        b_edge_share=edge_share(across),
        operand_bytes=operand_bytes,
        reread_bytes=np.maximum(0, waves * wave_bytes - operand_bytes) * np.minimum(1, wave_bytes / _L2_BYTES),
        narrowness=loop.b_row_major * 64 / either(tiling.swap, tiling.tile_m, tiling.tile_n),
        area=a_rows * b_rows,
        is_scattered=(tiling.tile_n * loop.out_bytes < 128) | (tiling.swap & (not is_transposable)),
        has_partial_chunk=tiling.tile_n * loop.out_bytes % 128 > 0,
        split=tiling.split,
        multicast=tiling.cluster_m * tiling.cluster_n,
        handovers=either(tiling.stream_k, np.maximum(1, clusters / tiles), 0),
    )


def stacked(demands: Sequence[Demand]) -> Demand:
    return Demand(*np.array(demands, float).T)


def _together(order: float, *limits: Any) -> Any:
    return sum(limit**order for limit in limits) ** (1 / order)


def _step_time(d: Demand, c: Constants) -> Any:
    most = either(d.handovers, c.scattered_readers, c.merged_readers)
    requested = d.a_rows / (1 + (d.a_readers - 1) / most) + d.b_rows / (1 + (d.b_readers - 1) / most)
    l2 = requested * STAGE_ROW_BYTES * either(d.is_misaligned, c.misaligned, 1) / c.l2_rate
    multiplying = d.columns * c.column * (1 + c.crowding * d.busy_share)
    adding = multiplying + c.two_level_latency + c.two_level_column * d.two_level_columns
    arithmetic = np.maximum(d.warpgroups * (multiplying + c.warpgroup_step), c.shared_row * d.shared_rows)
    arithmetic += c.traffic_power * l2
    waiting = either(d.two_level_columns, adding, c.step_latency)
    latency = (c.load_latency + c.multicast_latency * (d.multicast - 1)) / (d.stages - 1)
    filling = c.empty_row * np.maximum(d.a_edge_share * d.empty_a_rows, d.b_edge_share * d.empty_b_rows)
    return _together(c.overlap, arithmetic, waiting, latency, l2) + filling


def estimate(d: Demand, c: Constants = H100) -> Any:
    """In nanoseconds."""
    dram = (d.operand_bytes + c.reread_share * d.reread_bytes) * (1 + c.narrow_reads * d.narrowness) / c.dram_rate
    loop = _together(c.dram_overlap, d.steps * _step_time(d, c), dram) * either(d.handovers, c.stream_k, 1)
    start = c.launch + c.cluster_launch * (d.split > 1) + c.multicast_launch * (d.multicast > 1)
    start += c.first_row * d.stage_rows
    storing = (d.waves - 1) * (c.tile + c.stored_element * d.area) + c.last_element * d.area / d.split
    reducing = c.reduction * d.split + c.reduced_element * d.area
    scattering = d.is_scattered * c.scattered_element * d.area + d.has_partial_chunk * c.partial_chunk * d.warpgroups
    sharing = d.waves * either(d.split > 1, reducing, scattering)
    return start + loop + storing + sharing + d.handovers * (c.handover + c.handed_element * d.area)
