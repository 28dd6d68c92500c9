"""A Hopper product, a way to cut it into tiles, and the counts that follow from the two."""

from typing import Any, NamedTuple

import numpy as np

STAGE_ROW_BYTES = 128  # a stage holds this much of k for every row of both tiles
BAND_ROWS = 2048  # of the product, that the tiles in flight span, as in tiling.cuh
# A cluster cannot span two groups of SMs, so large ones leave SMs unused. This many fit on the 132 of an H100,
# by their size from 1 to 8.
_RESIDENT = np.array([132, 66, 39, 30, 22, 17, 15, 15])


def cdiv(a: Any, b: Any) -> Any:
    if isinstance(b, np.ndarray):  # NumPy divides floats several times faster, and these numbers are far below 2^53
        return np.ceil(a / b).astype(int)
    return -(-a // b)


def either(condition: Any, then: Any, otherwise: Any) -> Any:
    """As np.where, but a plain number for a plain condition."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, then, otherwise)
    return then if condition else otherwise


class Tiling(NamedTuple):
    """With `swap` the loop makes C's transpose, so tile_m and cluster_m then count along n.

    Each field is a number, or an array that has one for each of many tilings. Whatever takes a tiling takes both, so
    that the thousands of candidates for a shape are judged at once.
    """

    tile_m: Any
    tile_n: Any
    split: Any = 1
    cluster_m: Any = 1
    cluster_n: Any = 1
    swap: Any = False
    stream_k: Any = False

    @property
    def warpgroups(self) -> Any:
        return cdiv(self.tile_m, 64)

    @property
    def cluster(self) -> Any:
        return self.split * self.cluster_m * self.cluster_n

    def only(self, rows: np.ndarray) -> "Tiling":
        indices = np.flatnonzero(rows)
        return Tiling(*(field.take(indices) for field in self))

    def one(self, row: int) -> "Tiling":
        return Tiling(*(field.item(row) for field in self))


class Loop(NamedTuple):
    """What a kernel asks of the main loop."""

    m: int
    n: int
    k_steps: int  # the stages that one pass over k takes
    out_bytes: int
    work: float = 1  # a stage's arithmetic, relative to a plain product's
    two_level: bool = False  # whether each stage's sums are added to a second set of accumulators
    is_integer: bool = False
    rows_128b_aligned: bool = True
    rows_32b_aligned: bool = True
    b_row_major: bool = False
    passes: int = 1  # over k, for each tile
    layers: int = 1  # independent products of this shape

    @property
    def c_aligned(self) -> bool:
        """Whether TMA can store C."""
        return self.n * self.out_bytes % 16 == 0

    @property
    def is_short(self) -> bool:
        """Whether k is so short that a block spends much of its time on starting."""
        return self.k_steps <= 16

    def sides(self, tiling: Tiling) -> tuple[Any, Any]:
        """The rows and columns of the product that the loop makes."""
        return either(tiling.swap, self.n, self.m), either(tiling.swap, self.m, self.n)

    def cluster_tiles(self, tiling: Tiling) -> Any:
        rows, cols = self.sides(tiling)
        return self.layers * cdiv(rows, tiling.tile_m * tiling.cluster_m) * cdiv(cols, tiling.tile_n * tiling.cluster_n)


def resident_clusters(cluster: Any, sms: int) -> Any:
    return np.maximum(1, _RESIDENT.take(cluster - 1, mode="clip") * sms // _RESIDENT[0])


def has_one_tile(tiling: Tiling, loop: Loop, sms: int) -> Any:
    """Whether no block has a second tile to work on."""
    is_one_wave = (loop.layers == 1) & (loop.cluster_tiles(tiling) <= resident_clusters(tiling.cluster, sms))
    return either(tiling.stream_k, False, is_one_wave | (tiling.split > 1))


def launched_clusters(tiling: Tiling, loop: Loop, sms: int) -> Any:
    """Blocks are persistent, so the fewest that need no extra wave. A split has a cluster for every tile."""
    tiles, resident = loop.cluster_tiles(tiling), resident_clusters(tiling.cluster, sms)
    # Under stream-K one block adds up a tile's partial sums, so it pays to keep them few.
    streamed = np.minimum(resident, tiles * min(loop.k_steps, 8))
    return either(tiling.stream_k, streamed, either(tiling.split > 1, tiles, cdiv(tiles, cdiv(tiles, resident))))
