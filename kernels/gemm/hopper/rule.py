"""The tile rule that stored sweeps of format 2 name by its path. They replay with it, so it must not change.

It takes the tiling with the least estimated time, in clocks of one SM. The built-in kernels use cost.py.
"""

import math
from itertools import product
from typing import NamedTuple


class Tiling(NamedTuple):
    tile_m: int
    tile_n: int
    split: int
    cluster_m: int
    cluster_n: int


_CLUSTERS = [(1, 1, 1), (1, 2, 1), (1, 1, 2), (2, 1, 1), (4, 1, 1), (8, 1, 1)]
_TILINGS = [Tiling(m, n, *cluster) for m, n, cluster in product((64, 128), (64, 128, 192, 256), _CLUSTERS)]


def _overlapped(first: float, second: float) -> float:
    """Two limits that act at once cost a little more than the larger."""
    return float((first**4 + second**4) ** 0.25)


def estimate(
    tiling: Tiling, m: int, n: int, k_steps: int, sms: int, rows_128b_aligned: bool, work: float, two_level: bool
) -> float:
    tile_m, tile_n, split, cluster_m, cluster_n = tiling
    cluster, area = split * cluster_m * cluster_n, tile_m * tile_n
    down, across = math.ceil(m / tile_m), math.ceil(n / tile_n)
    groups = math.ceil(down / cluster_m) * math.ceil(across / cluster_n)
    # A cluster cannot span two groups of SMs, so large ones leave some SMs unused.
    waves = math.ceil(groups / max(1, (sms if cluster <= 2 else sms * 7 // 8) // cluster))
    blocks = math.ceil(groups / waves) * cluster

    tensor_cores = work * area / 32
    if two_level and tile_m == 64:  # a lone warpgroup has no other to multiply while it adds
        tensor_cores *= 1.6
    shared_memory = 0.87 * (work * tile_m / 64 * (64 + tile_n) + tile_m + tile_n)
    # Sharing a load saves about a third, and a tile that few blocks use tends to miss L2.
    rows = tile_m / cluster_n**0.6 * (1 + 2.26 / across) + tile_n / cluster_m**0.6 * (1 + 2.26 / down)
    step = _overlapped(max(tensor_cores, shared_memory), blocks * rows / (63 if rows_128b_aligned else 34))
    finishing = 0.066 * area + (1240 + 0.243 * area if split > 1 else 0)
    return waves * (math.ceil(k_steps / split) * step + finishing) + 330 * (cluster > 1) + 550 * (cluster_m > 1)


def choose(
    given: dict[str, int], m: int, n: int, depth: int, sms: int, on_lines: bool, work: float, promotes: bool
) -> dict[str, int]:
    """The default tiling for a YAML that names this function under `defaults`, and states its own geometry.

    Stored sweeps do, so its arguments and the tilings that it may return are fixed. `depth` counts stages of k, and
    `work` is a stage's arithmetic relative to a plain product's.
    """
    fixed = {name: value for name, value in given.items() if name in Tiling._fields}
    fitting = [t for t in _TILINGS if t._replace(**fixed) == t and t.split <= max(depth, fixed.get("split", 1))]
    if not fitting:  # the kernel's `require` will say what is wrong with the given values
        return _TILINGS[0]._asdict()
    return min(fitting, key=lambda tiling: estimate(tiling, m, n, depth, sms, on_lines, work, promotes))._asdict()
