"""The `derive` and `choose` functions of the kernels on the Hopper loop."""

from collections.abc import Mapping
from typing import Any

from hopper.geometry import MAX_COORDINATE, Choices, Geometry, geometry, plain_loop
from hopper.tiling import STAGE_ROW_BYTES, Loop, cdiv

from pipeline import Skip
from pipeline.schema.dtypes import DType

Given = Mapping[str, Any]

_UNSWAPPED = Choices(swap=(False,))
# A third warpgroup would leave too few registers for limb_gemm's loop over the passes, which then spills.
_TWO_WARPGROUPS = _UNSWAPPED._replace(tile_m=(64, 128))
# Below this m n / (m + n), split_gemm's passes over the operands cost more than its faster loop saves.
_LEAST_SPLIT_SIDE = 384


def wgmma(
    given: Given,
    T: DType,
    m: int,
    n: int,
    k: int,
    b_row_major: bool,
    rows_128b_aligned: bool,
    sms: int,
    max_shared: int,
) -> Geometry:
    loop = plain_loop(T, m, n, k, b_row_major)._replace(rows_128b_aligned=rows_128b_aligned)
    return geometry(given, loop, sms, max_shared)


def limb(given: Given, m: int, n: int, k: int, sms: int, max_shared: int) -> Geometry:
    """A row is four planes of bytes. The tiling is chosen for four products, since their number is not yet known."""
    steps = cdiv(k, STAGE_ROW_BYTES)
    require_addressable(4 * steps * STAGE_ROW_BYTES)
    loop = Loop(m, n, steps, out_bytes=4, is_integer=True, passes=4)
    return geometry(given, loop, sms, max_shared, _TWO_WARPGROUPS)


def split(given: Given, m: int, n: int, k: int, sms: int, max_shared: int) -> Geometry:
    """A value is two halves of two bytes, and a stage takes six products in place of four."""
    loop = Loop(m, n, cdiv(4 * k, STAGE_ROW_BYTES), out_bytes=4, work=1.5, two_level=True)
    return geometry(given, loop, sms, max_shared, _UNSWAPPED)


def require_addressable(extent: int) -> None:
    if extent >= MAX_COORDINATE:
        raise Skip("TMA's 32-bit coordinates cannot address a matrix of this size")


def fallback(stand_in: str | None) -> str | None:
    """The YAML says in `stand_in` which kernel takes a product so thin that padding would outgrow its operands."""
    return stand_in


def split_or_stand_in(given: Given, m: int, n: int, k: int) -> str | None:
    """Where an operand is thin, another kernel splits values as it loads them. A given tiling keeps this one."""
    if k < 32:
        return "register_gemm"
    is_thin = m * n < _LEAST_SPLIT_SIDE * (m + n)
    return "tf32_wgmma_gemm" if is_thin and given.keys() <= {"guard"} else None
