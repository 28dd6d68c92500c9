"""The `derive` and `choose` functions of modular_gemm: its tiling, its workspace and its use of Strassen's products.

One pool of 128-byte rows holds every array of bytes, and those that are no longer needed are written over. The guard's
magnitudes come first and the planes after them. The residues of the product start at the first row.
"""

from typing import Any, NamedTuple

from hopper.geometry import Choices, Geometry, geometry
from hopper.tiling import STAGE_ROW_BYTES, Loop, cdiv
from hopper_kernels import Given, require_addressable

from pipeline import Skip

MODULI = 14
_FORMS = 7  # Strassen's products for each modulus
_MOST_WORKSPACE = 2.5  # relative to the operands and output
_LEAST_K = 16
# The guard's cells and the patches of residues need whole multiples of 64, and the moduli already fill the card.
_TILINGS = Choices((64, 128), (64, 128, 192, 256), (1,), (1, 2), (1, 2), (False,), (False,))
# Strassen's products save an eighth of m n k, and cost traffic in proportion to m k + k n + m n. On an H100 they pay
# where the ratio of the two is above this.
_LEAST_STRASSEN_DEPTH = 3300


class Layout(NamedTuple):
    """The sizes of the workspace. A layer is one product of bytes."""

    layer_m: int
    layer_n: int
    layer_steps: int
    layers: int
    patches: int  # of residues, in a layer
    early_moduli: int  # those of the first launch; the residues of the others take the place of their planes
    planes_row: int
    pool_rows: int
    parts: int  # the blocks that convert the same lines, and must all run at once
    cells: int
    workspace_bytes: int


def layout_of(m: int, n: int, k: int, sms: int, strassen: bool) -> Layout:
    steps, pairs = cdiv(k, STAGE_ROW_BYTES), cdiv(k, 2 * STAGE_ROW_BYTES)
    layer_m, layer_n, layer_steps, forms = (cdiv(m, 2), cdiv(n, 2), pairs, _FORMS) if strassen else (m, n, steps, 1)
    patches = cdiv(layer_m, 16) * cdiv(layer_n, 32)
    plane_rows, residue_rows = forms * (layer_m + layer_n) * layer_steps, forms * 4 * patches  # for each modulus
    early = cdiv(MODULI * residue_rows, residue_rows + plane_rows) if strassen else MODULI
    planes_row = max(early * residue_rows, (m + n) * steps)
    pool_rows = planes_row + MODULI * plane_rows
    parts, cells = cdiv(pairs, cdiv(pairs, sms)), cdiv(m, 128) * cdiv(n, 64)
    total = STAGE_ROW_BYTES * pool_rows + 16 * (m + n) * (parts + 1) + 4 * cells + 20
    return Layout(
        layer_m, layer_n, layer_steps, MODULI * forms, patches, early, planes_row, pool_rows, parts, cells, total
    )


def _fits(m: int, n: int, k: int, sms: int, strassen: bool) -> bool:
    return layout_of(m, n, k, sms, strassen).workspace_bytes <= _MOST_WORKSPACE * 8 * (m * k + k * n + m * n)


def stand_in(m: int, n: int, k: int, sms: int) -> str | None:
    """dmma_gemm takes a product so thin that padding would outgrow its operands."""
    return None if k >= _LEAST_K and _fits(m, n, k, sms, strassen=False) else "dmma_gemm"


def takes_strassen(m: int, n: int, k: int, sms: int) -> bool:
    return m * n * k > _LEAST_STRASSEN_DEPTH * (m * k + k * n + m * n) and _fits(m, n, k, sms, strassen=True)


def tiling(given: Given, layout: Layout, sms: int, max_shared: int) -> Geometry:
    require_addressable(layout.pool_rows + 1024 * layout.layer_steps)  # a cluster's tiles may hang over the edge
    loop = Loop(layout.layer_m, layout.layer_n, layout.layer_steps, out_bytes=2, is_integer=True, layers=layout.layers)
    return geometry(given, loop, sms, max_shared, _TILINGS)


def derive(given: dict[str, Any], m: int, n: int, k: int, sms: int, max_shared: int) -> dict[str, Any]:
    strassen = given.pop("strassen", takes_strassen(m, n, k, sms))
    if not isinstance(strassen, bool):
        raise Skip(f"strassen must be true or false, not {strassen}")
    layout = layout_of(m, n, k, sms, strassen)
    return {"strassen": strassen, **layout._asdict(), **tiling(given, layout, sms, max_shared)._asdict()}
