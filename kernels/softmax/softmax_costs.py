"""The ways to run a softmax, and an estimate of each one's time. `python -m benchmarks.refit` fits the constants."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple


class Rows(NamedTuple):
    """A problem on a card."""

    dtype: str
    rows: int
    cols: int
    sms: int
    max_shared: int
    capability: int

    @property
    def element_bytes(self) -> int:
        return 4 if self.dtype == "fp32" else 2

    @property
    def row_bytes(self) -> int:
        return self.cols * self.element_bytes

    @property
    def packs(self) -> int:
        """The most aligned 16-byte packs that a row touches."""
        return self.row_bytes // 16 if self.row_bytes % 16 == 0 else _cdiv(self.row_bytes - self.element_bytes, 16) + 1


class Way(NamedTuple):
    """A kernel and its parameters. One that the kernel does not have is 0."""

    kernel: str
    block: int
    lanes: int = 0
    rounds: int = 0
    cluster: int = 0


class Constants(NamedTuple):
    """Each is in nanoseconds on an H100, unless it says otherwise."""

    launch: float  # with the first loads
    chain: float  # for each element that one thread works through, when nothing hides it
    element: float  # for a warp's work on one element in each lane
    collision: float  # more, for each further pass that such an access takes
    row: float  # for a warp's finding the maximum and the sum
    edge: float  # more, where rows do not begin on a multiple of 16 bytes
    block: float  # for starting a block
    dram: float  # for 1024 bytes
    alone: float  # the share of that which a block loses if it has an SM to itself, and so loads and stores in turn


class Work(NamedTuple):
    """What a way asks of the busiest SM."""

    blocks: int
    resident: int  # how many of them it holds at once
    warps: int  # of a block
    rounds: int  # the rows that a thread works on, one after another
    elements: float  # of a thread, in each of those
    collisions: float
    unaligned: int
    dram_bytes: float


def _cdiv(a: int, b: int) -> int:
    return -(-a // b)


def _pow2(value: int) -> int:
    return 1 << (value - 1).bit_length()


def _shared_bytes(way: Way, problem: Rows) -> int:
    """With room for a row to begin anywhere in a line of 128 bytes."""
    if way.kernel == "warp_softmax":
        return 0
    if way.kernel == "tiled_softmax":
        return way.rounds * way.block // way.lanes * problem.row_bytes + 144
    held = 16 * problem.packs // max(way.cluster, 1) + 256
    return min(held, problem.max_shared - 1024) if way.kernel == "online_softmax" else held


def _block_for(packs: int) -> int:
    """About eight packs for each thread, and 1024 threads only where a block has its SM to itself."""
    return max(32, min(_pow2(_cdiv(packs, 8)), 512 if packs < 7000 else 1024))


def _all_ways(problem: Rows) -> Iterator[Way]:
    packs = problem.packs
    lanes = min(_pow2(_cdiv(packs, 4)), 32)
    for factor in (1, 2, 4) if problem.row_bytes % 16 == 0 else ():  # on other rows tiled_softmax is always faster
        if packs <= 8 * factor * lanes <= 8 * min(_pow2(packs), 32):
            yield Way("warp_softmax", 128, factor * lanes)
    for lanes in (1, 2, 4, 8, 16, 32, 64, 128, 256):
        if (8 * lanes if lanes > 1 else 0) < problem.cols <= 64 * lanes:
            block = lanes if lanes > 32 else 128
            for tile_bytes in (0, 4096, 8192) if lanes <= 32 else (0,):
                yield Way("tiled_softmax", block, lanes, max(tile_bytes // (block // lanes * problem.row_bytes), 1))
    if packs >= 64:
        usual = _block_for(packs)
        yield from (Way("block_softmax", block) for block in (max(usual // 2, 32), usual, min(2 * usual, 1024)))
    if packs >= 1024 and problem.capability >= 90:
        largest = 8 if problem.capability // 10 == 12 else 16  # the sm_12x cards launch no more
        usual = max(_pow2(_cdiv(packs, 2048)), 2)
        for cluster in (min(blocks, largest) for blocks in (usual, 2 * usual, 8, 16)):
            yield Way("cluster_softmax", _block_for(_cdiv(packs, cluster)), cluster=cluster)
    if packs >= 4096 or 16 * packs + 2048 > problem.max_shared:
        yield Way("online_softmax", 512)


def ways(problem: Rows) -> list[Way]:
    """Those that fit the card, and are worth considering."""
    return [
        way for way in dict.fromkeys(_all_ways(problem)) if _shared_bytes(way, problem) <= problem.max_shared - 1024
    ]


def _collisions(way: Way, problem: Rows) -> float:
    """The further passes that a warp's access takes: over shared memory's banks, or over lines of global memory."""
    if way.kernel == "tiled_softmax":
        elements = (lane // way.lanes * problem.cols + lane % way.lanes for lane in range(32))
        words = {element * problem.element_bytes // 4 for element in elements}
        return max(Counter(word % 32 for word in words).values()) - 1
    if way.kernel == "warp_softmax":
        return max(min(problem.packs, 8) / way.lanes - 1, 0)
    return 0


def work_of(way: Way, problem: Rows) -> Work:
    rounds = max(way.rounds, 1)
    row_threads = way.lanes or way.block * max(way.cluster, 1)
    shared = _shared_bytes(way, problem)
    if way.kernel == "tiled_softmax":
        elements = _cdiv(problem.cols, row_threads)
    else:
        elements = _cdiv(problem.packs, row_threads) * 16 // problem.element_bytes
    read_again = max(problem.row_bytes - shared, 0) if way.kernel == "online_softmax" else 0
    return Work(
        blocks=_cdiv(_cdiv(problem.rows * row_threads, way.block * rounds), problem.sms),
        resident=min((problem.max_shared + 1024) // (shared + 1024), 2048 // way.block),
        warps=way.block // 32,
        rounds=rounds,
        elements=elements,
        collisions=_collisions(way, problem),
        unaligned=int(problem.row_bytes % 16 > 0),
        dram_bytes=problem.rows * (2 * problem.row_bytes + read_again),
    )


def nanoseconds(work: Work, cost: Constants) -> Any:
    """The estimate. It is plain arithmetic, so that the fit can pass a Work of arrays."""
    per_row = cost.row + cost.edge * work.unaligned + work.elements * (cost.element + cost.collision * work.collisions)
    issuing = work.blocks * (cost.block + work.warps * work.rounds * per_row)
    dram = cost.dram * work.dram_bytes / 1024 * (1 + cost.alone / work.resident**2)
    overlapped = (issuing**4 + dram**4) ** 0.25  # limits that act at once cost a little more than the larger
    return cost.launch + cost.chain * work.rounds * work.elements + overlapped
