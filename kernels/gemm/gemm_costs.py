"""Estimates the time of a product built on multistage.cuh. `python -m benchmarks.refit` fits the constants."""

import math
from typing import Any, NamedTuple

from tilings import Product, Tiling, cdiv, resident_blocks


class Constants(NamedTuple):
    """Each is in nanoseconds on an H100, unless it says otherwise."""

    launch: float  # with the first loads
    multiply: float  # for a warp's 1024 multiplications
    fetch: float  # for a warp's reading 1024 values from shared memory
    wide_copy: float  # for a warp's instruction that copies 16 bytes in each lane
    narrow_copy: float  # for one that copies fewer
    looped_copy: float  # more, where a tile is too large for such copies to be unrolled far
    barrier: float  # for a warp in a group of several, each turn
    stall: float  # the share of its own work for which a lone warp waits
    latency: float  # of a copy from global memory
    l2: float  # for each line of 128 bytes that an SM reads from
    dram: float  # for 1024 bytes of the operands
    dram_write: float  # for 1024 bytes of C
    straddle: float  # the share of their time that bytes beside a tile's rows, in the same lines, take too
    block: float  # for starting a block and filling its ring
    store: float  # for a warp's writing one register of sums
    merge: float  # the same, through shared memory
    second_step: float  # for launching add_partials
    partials: float  # for 1024 bytes of partial sums
    part: float  # for each part that add_partials adds up


class Work(NamedTuple):
    """What a tiling asks of the busiest SM. A turn is one step of k for every group of a block."""

    turns: int
    stages: int
    filled: int  # the stages that are copied before the first turn
    full_waves: int
    resident: int  # blocks at once, in a full wave
    last_blocks: int  # in a last wave that is not full
    warps: int  # of a block
    multiplications: float  # these six are for one warp and turn
    fetched: int
    wide_copies: float
    narrow_copies: float
    looped_copies: float
    barriers: int
    turn_lines: float  # for one block
    stored: int  # registers of sums, straight or through shared memory
    merged: int
    read_bytes: int
    written_bytes: int
    beside_bytes: float
    parts: int  # 0 unless k is split
    partial_bytes: int


def _arithmetic_slowdown(product: Product) -> float:
    """How much longer an SM takes for a multiplication than the one that the constants were fitted on."""
    if product.dtype == "fp64" and product.capability not in (0, 70, 80, 90, 100):
        return 32
    return 2 if product.dtype == "int32" or product.capability not in (0, 90, 100) else 1


def _lines(run: int, pitch: int, runs: int) -> tuple[float, float]:
    """The mean number of lines that `run` bytes of a row touch, and the bytes beside `runs` of them for each inside."""
    alignment = math.gcd(run, pitch, 128)
    return 1 + (run - alignment) / 128, 0 if run >= pitch else (128 - math.gcd(runs * run, pitch, 128)) / (runs * run)


def work_of(kernel: str, tiling: Tiling, product: Product) -> Work:
    m, n, k, size = product.m, product.n, product.k, product.element_bytes
    tile_m, tile_n, tile_k, warp_m, warp_n, groups, stages, split = tiling
    blocks = cdiv(tiling.tiles(product) * split, product.sms)
    resident = resident_blocks(kernel, tiling, product)

    # Rows that are not whole packs are copied in smaller pieces, and register_gemm transposes single elements.
    pack, b_transposed = 16 // size, product.layout == "nt"
    a_vector, b_vector = math.gcd(k, pack), math.gcd(k if b_transposed else n, pack)
    if kernel == "register_gemm":
        a_vector, b_vector = 1, 1 if b_transposed else b_vector
    wide_copies = narrow_copies = looped_copies = 0.0
    for side, vector in ((tile_m, a_vector), (tile_n, b_vector)):
        copies = side * tile_k / vector / tiling.group_threads
        if vector == pack:
            wide_copies += copies
        else:
            narrow_copies += copies
            if copies > 4 and (side * tile_k > 2048 or tiling.group_threads > 64):  # as in Tile::copy
                looped_copies += copies

    a_lines, a_beside = _lines(tile_k * size, k * size, groups)
    if b_transposed:
        b_rows, b_lines, b_beside = min(tile_n, n), a_lines, a_beside
    else:
        b_rows = tile_k
        b_lines, b_beside = _lines(min(tile_n, n) * size, n * size, 1)
    turns = cdiv(k, groups * tile_k * split)
    sums = tiling.sum_registers(product)
    return Work(
        turns=turns,
        stages=stages,
        filled=stages - 1 if groups == 1 else min(turns, stages - 1),
        full_waves=blocks // resident,
        resident=resident,
        last_blocks=blocks % resident,
        warps=tiling.threads // 32,
        multiplications=warp_m * warp_n * tile_k * _arithmetic_slowdown(product),
        fetched=(warp_m + warp_n) * tile_k,
        wide_copies=wide_copies,
        narrow_copies=narrow_copies,
        looped_copies=looped_copies,
        barriers=int(tiling.group_threads > 32),
        turn_lines=groups * (min(tile_m, m) * a_lines + b_rows * b_lines),
        stored=sums if groups == 1 else 0,
        merged=sums if groups > 1 else 0,
        read_bytes=(m + n) * k * size,
        written_bytes=m * n * size,
        beside_bytes=m * k * size * a_beside + k * n * size * b_beside,
        parts=split if split > 1 else 0,
        partial_bytes=split * m * n * product.sum_bytes if split > 1 else 0,
    )


def _overlapped(*times: Any) -> Any:
    """Limits that act at once cost a little more than the largest."""
    return sum(time**4 for time in times) ** 0.25


def nanoseconds(work: Work, cost: Constants) -> Any:
    """The estimate. It is plain arithmetic, so that the fit can pass a Work of arrays."""
    arithmetic = (cost.multiply * work.multiplications + cost.fetch * work.fetched) / 1024
    narrow = cost.narrow_copy * work.narrow_copies + cost.looped_copy * work.looped_copies
    copying = cost.wide_copy * work.wide_copies + narrow

    def wave(blocks: Any) -> Any:
        warps = cdiv(blocks * work.warps, 4)  # for each of an SM's four schedulers
        slots = warps + cost.stall / (warps + (blocks == 0))
        issuing = slots * (arithmetic + copying + cost.barrier * work.barriers)
        turn = _overlapped(issuing, cost.latency / (work.stages - 1), cost.l2 * blocks * work.turn_lines)
        starting = cost.block + slots * work.filled * copying
        ending = slots * (cost.store * work.stored + cost.merge * work.merged)
        return (blocks > 0) * (starting + work.turns * turn + ending)

    on_chip = work.full_waves * wave(work.resident) + wave(work.last_blocks)
    reading = cost.dram * (work.read_bytes + cost.straddle * work.beside_bytes) / 1024
    writing = cost.dram_write * work.written_bytes / 1024
    adding = cost.second_step * (work.parts > 0) + cost.part * work.parts + cost.partials * work.partial_bytes / 1024
    return cost.launch + _overlapped(on_chip, reading + writing) + adding
