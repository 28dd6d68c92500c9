"""The `derive` and `choose` functions of the kernels on the Hopper loop, and their times for `auto_gemm`."""

import math
from collections.abc import Mapping
from typing import Any

from hopper.geometry import MAX_COORDINATE, Choices, Geometry, geometry, plain_loop
from hopper.tiling import STAGE_ROW_BYTES, Loop, cdiv

from pipeline import Skip
from pipeline.schema.dtypes import DTYPES, DType

Given = Mapping[str, Any]

_MODULI = 14
_UNSWAPPED = Choices(swap=(False,))
# The guard's cells and the patches of residues need whole multiples of 64, and the moduli already fill the card.
_MODULAR = Choices((64, 128), (64, 128, 192, 256), (1,), (1, 2), (1, 2), (False,), (False,))
# The passes around the loop, on an H100: the bytes that they move in a nanosecond, and what each step adds to that.
_PASS_RATE = 2700
_STEP_NS = 2500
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
    loop = plain_loop(T, m, n, k)._replace(b_row_major=b_row_major, rows_128b_aligned=rows_128b_aligned)
    return geometry(given, loop, sms, max_shared)


def limb(given: Given, m: int, n: int, k: int, sms: int, max_shared: int) -> Geometry:
    """A row is four planes of bytes. The tiling is chosen for four products, since their number is not yet known."""
    steps = cdiv(k, STAGE_ROW_BYTES)
    _require_addressable(4 * steps * STAGE_ROW_BYTES)
    loop = Loop(m, n, steps, out_bytes=4, is_integer=True, passes=4)
    return geometry(given, loop, sms, max_shared, _UNSWAPPED)


def split(given: Given, m: int, n: int, k: int, sms: int, max_shared: int) -> Geometry:
    """A value is two halves of two bytes, and a stage takes six products in place of four."""
    loop = Loop(m, n, cdiv(4 * k, STAGE_ROW_BYTES), out_bytes=4, work=1.5, two_level=True)
    return geometry(given, loop, sms, max_shared, _UNSWAPPED)


def modular(given: Given, m: int, n: int, k: int, sms: int, max_shared: int) -> Geometry:
    """One product for each modulus. Each step of each plane has rows of its own in the tensor maps."""
    steps = cdiv(k, STAGE_ROW_BYTES)
    _require_addressable((_MODULI + 1) * steps * max(m, n))
    return geometry(given, Loop(m, n, steps, out_bytes=2, is_integer=True, layers=_MODULI), sms, max_shared, _MODULAR)


def _require_addressable(extent: int) -> None:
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


def estimated_ns(kernel: str, dtype: str, m: int, n: int, k: int, layout: str, sms: int, max_shared: int) -> float:
    """The time of one of these kernels with default parameters, all steps counted. Infinite if it cannot run."""
    operands = (m + n) * k
    padded = (m + n) * cdiv(k, STAGE_ROW_BYTES) * STAGE_ROW_BYTES
    try:
        if kernel == "modular_gemm":
            moved, steps = 16 * operands + _MODULI * padded + (_MODULI + 8) * m * n, 7
            loop_ns = modular({}, m, n, k, sms, max_shared).loop_ns
        elif kernel == "split_gemm":
            moved, steps, loop_ns = 12 * operands, 3, split({}, m, n, k, sms, max_shared).loop_ns
        elif kernel == "limb_gemm":  # for values of any size, which take ten products
            moved, steps, loop_ns = 4 * (operands + padded), 3, 10 / 4 * limb({}, m, n, k, sms, max_shared).loop_ns
        else:
            moved, steps, loop_ns = _wgmma_costs(DTYPES[dtype], m, n, k, layout, sms, max_shared)
    except Skip:
        return math.inf
    return loop_ns + moved / _PASS_RATE + steps * _STEP_NS


def _wgmma_costs(T: DType, m: int, n: int, k: int, layout: str, sms: int, max_shared: int) -> tuple[int, int, float]:
    """The bytes that packing moves, its steps and the loop's time. wgmma_gemm.yaml says what must be packed."""
    b_row_major = layout == "nn" and T.size == 2
    a_row, b_row = k * T.size, (n if b_row_major else k) * T.size
    packs_a, packs_b = a_row % 16 > 0, b_row % 16 > 0 or (layout == "nn" and not b_row_major)
    aligned = (packs_a or a_row % 128 == 0) and (packs_b or b_row % 128 == 0)
    loop_ns = wgmma({}, T, m, n, k, b_row_major, aligned, sms, max_shared).loop_ns
    return 2 * (packs_a * m + packs_b * n) * k * T.size, int(packs_a or packs_b), loop_ns
