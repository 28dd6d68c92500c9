"""Puts the Hopper kernels and those built on multistage.cuh on one scale, so that `auto_gemm` can compare them.

Each has an estimate of its main loop. This adds the steps around it. `python -m benchmarks.refit` fits the constants.
"""

from typing import Any, NamedTuple

import hopper_kernels
import modular_layout
from default_tilings import BLOCKS, best_tiling, estimate
from hopper.geometry import plain_loop
from hopper.tiling import STAGE_ROW_BYTES
from tilings import Product, cdiv

from pipeline.schema.dtypes import DTYPES


class Constants(NamedTuple):
    """Each is in nanoseconds on an H100, unless it says otherwise."""

    start: float  # more than the main loop's own estimate has
    loop: float  # a factor on that estimate
    writing: float  # for 1024 bytes of C, which the Hopper loop's estimate takes as hidden
    step: float  # for each other step
    passes: float  # for 1024 bytes that those steps move


class Work(NamedTuple):
    loop_ns: float
    written_bytes: int = 0
    steps: int = 0
    moved_bytes: int = 0


def model_of(kernel: str, dtype: str) -> str:
    """The name of the constants in auto_fitted.py."""
    return f"multistage {'bf16' if dtype == 'fp16' else dtype}" if kernel in BLOCKS else kernel


def work_of(kernel: str, product: Product) -> Work:
    """With default parameters. Raises Skip if the kernel cannot run."""
    if kernel in BLOCKS:
        return Work(estimate(kernel, best_tiling(kernel, product), product))
    m, n, k, card = product.m, product.n, product.k, (product.sms, product.max_shared)
    operands, padded = (m + n) * k, (m + n) * cdiv(k, STAGE_ROW_BYTES) * STAGE_ROW_BYTES
    if kernel == "modular_gemm":  # Strassen's products are left out, since they come in far above the crossover
        loop_ns = modular_layout.tiling({}, modular_layout.layout_of(m, n, k, product.sms, False), *card).loop_ns
        residues, planes = modular_layout.MODULI * m * n, (modular_layout.MODULI + 1) * padded
        return Work(loop_ns, residues, 5, 8 * (operands + m * n) + planes + residues)
    if kernel == "split_gemm":
        return Work(hopper_kernels.split({}, m, n, k, *card).loop_ns, 4 * m * n, 3, 12 * operands)
    if kernel == "limb_gemm":  # for values of any size, which take ten products and not four
        return Work(10 / 4 * hopper_kernels.limb({}, m, n, k, *card).loop_ns, 4 * m * n, 3, 4 * (operands + padded))
    return _wgmma_work(product)


def _wgmma_work(product: Product) -> Work:
    """wgmma_gemm.yaml says which operands must be packed first."""
    T, m, n, k = DTYPES[product.dtype], product.m, product.n, product.k
    b_row_major = product.layout == "nn" and T.size == 2
    a_row, b_row = k * T.size, (n if b_row_major else k) * T.size
    packs_a, packs_b = a_row % 16 > 0, b_row % 16 > 0 or (product.layout == "nn" and not b_row_major)
    aligned = (packs_a or a_row % 128 == 0) and (packs_b or b_row % 128 == 0)
    loop_ns = hopper_kernels.wgmma({}, T, m, n, k, b_row_major, aligned, product.sms, product.max_shared).loop_ns
    written = m * n * plain_loop(T, m, n, k).out_bytes
    return Work(loop_ns, written, int(packs_a or packs_b), 2 * (packs_a * m + packs_b * n) * k * T.size)


def nanoseconds(work: Work, cost: Constants) -> Any:
    """The estimate. It is plain arithmetic, so that the fit can pass a Work of arrays."""
    loop = ((cost.loop * work.loop_ns) ** 2 + (cost.writing * work.written_bytes / 1024) ** 2) ** 0.5
    return cost.start + loop + cost.step * work.steps + cost.passes * work.moved_bytes / 1024
