"""A Hopper product, a way to cut it into tiles, and the counts that follow from the two."""

from typing import NamedTuple

STAGE_ROW_BYTES = 128  # a stage holds this much of k for every row of both tiles
# A cluster cannot span two groups of SMs, so large ones leave SMs unused. This many fit on the 132 of an H100.
_RESIDENT = {1: 132, 2: 66, 3: 39, 4: 30, 5: 22, 6: 17, 7: 15, 8: 15}


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


class Tiling(NamedTuple):
    """With `swap` the loop makes C's transpose, so tile_m and cluster_m then count along n."""

    tile_m: int
    tile_n: int
    split: int = 1
    cluster_m: int = 1
    cluster_n: int = 1
    swap: bool = False
    stream_k: bool = False

    @property
    def warpgroups(self) -> int:
        return cdiv(self.tile_m, 64)

    @property
    def cluster(self) -> int:
        return self.split * self.cluster_m * self.cluster_n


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
    b_row_major: bool = False
    passes: int = 1  # over k, for each tile
    layers: int = 1  # independent products of this shape

    @property
    def c_aligned(self) -> bool:
        """Whether TMA can store C."""
        return self.n * self.out_bytes % 16 == 0

    def sides(self, tiling: Tiling) -> tuple[int, int]:
        """The rows and columns of the product that the loop makes."""
        return (self.n, self.m) if tiling.swap else (self.m, self.n)

    def cluster_tiles(self, tiling: Tiling) -> int:
        rows, cols = self.sides(tiling)
        return self.layers * cdiv(rows, tiling.tile_m * tiling.cluster_m) * cdiv(cols, tiling.tile_n * tiling.cluster_n)


def resident_clusters(cluster: int, sms: int) -> int:
    return max(1, _RESIDENT[cluster] * sms // _RESIDENT[1])


def launched_clusters(tiling: Tiling, loop: Loop, sms: int) -> int:
    """Blocks are persistent, so the fewest that need no extra wave. A split has a cluster for every tile."""
    tiles, resident = loop.cluster_tiles(tiling), resident_clusters(tiling.cluster, sms)
    if tiling.stream_k:  # one block adds up a tile's partial sums, so it pays to keep them few
        return min(resident, tiles * min(loop.k_steps, 8))
    return tiles if tiling.split > 1 else cdiv(tiles, cdiv(tiles, resident))
