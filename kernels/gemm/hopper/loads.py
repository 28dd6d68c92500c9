"""The boxes in which TMA loads a Hopper product's operands. loads.cuh uses them, and has the reasons."""

from typing import NamedTuple

from .tiling import Loop, Tiling

# Trimming delays a block's start. So it takes more than a few empty rows in a stage to pay, or else many steps.
_FEW_EMPTY_ROWS, _MANY_STEPS = 16, 64


class Loads(NamedTuple):
    a_box: int  # the rows that one load moves
    b_box: int
    trims: bool  # whether tiles at the edge load only their rows inside the operand
    a_edge_box: int  # the rows that the last load of such a tile moves
    b_edge_box: int


class _Rows(NamedTuple):
    box: int
    edge_box: int
    empty: int  # that TMA fills with zeros for a tile at the edge, and that trimming spares it


def _rows(rows: int, tile: int, sharers: int, neighbours: int, mn_major: bool, loop: Loop) -> _Rows:
    """`sharers` blocks of a cluster need the same tile, and `neighbours` need tiles that follow each other."""
    empty = min(tile, -rows % (tile * neighbours))
    if mn_major:  # boxes are 64 columns wide, and sharers take whole boxes, or else some rows of each
        part = 64 if tile // 64 % sharers == 0 else 64 // sharers
        return _Rows(part, part, empty // 64 * 64)
    if sharers == 1 and rows < tile and loop.layers == 1:  # layers lie in one array, whose tiles are loaded whole
        return _Rows(rows, rows, 0 if neighbours == 1 else rows)
    part = tile if tile % (8 * sharers) else tile // sharers
    return _Rows(part, rows % part or part, empty)


def loads(tiling: Tiling, loop: Loop) -> Loads:
    rows, cols = loop.sides(tiling)
    down = _rows(rows, tiling.tile_m, tiling.cluster_n, tiling.cluster_m, loop.b_row_major and tiling.swap, loop)
    across = _rows(cols, tiling.tile_n, tiling.cluster_m, tiling.cluster_n, loop.b_row_major and not tiling.swap, loop)
    a, b = (across, down) if tiling.swap else (down, across)
    tolerated = 0 if loop.k_steps > _MANY_STEPS * tiling.split else _FEW_EMPTY_ROWS
    return Loads(a.box, b.box, a.empty + b.empty > tolerated, a.edge_box, b.edge_box)
