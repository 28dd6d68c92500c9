"""Chooses the kernel that `auto_gemm` runs: of those that suit the type and the card, the one estimated fastest.

Each then runs with its own default parameters, which leave every guard on.
"""

import hopper_kernels
import modular_layout
from auto_costs import model_of, nanoseconds, work_of
from auto_fitted import FITTED
from default_tilings import LEAST_K_FOR_HALVES, best_tiling, estimate
from tilings import Product

from pipeline import Skip
from pipeline.schema.dtypes import DType

# The cards whose fp64 tensor cores, and whose three tf32 products, are faster than their ordinary arithmetic.
_FAST_FP64 = (80, 90, 100)
_FAST_TF32 = (80, 90, 100, 103)


def _multistage_kernels(product: Product) -> list[str]:
    """Those built on multistage.cuh that can run the product."""
    dtype, capability = product.dtype, product.capability
    can_halve = dtype == "fp32" and product.k >= LEAST_K_FOR_HALVES
    suits = {
        "register_gemm": dtype in ("fp32", "fp64", "int32"),
        "dmma_gemm": dtype == "fp64" and capability in _FAST_FP64,
        "mma_gemm": dtype in ("fp16", "bf16") and capability >= 80,
        "tf32_gemm": (dtype == "tf32" and capability >= 80) or (can_halve and capability in _FAST_TF32),
        "tf32_wgmma_gemm": can_halve and capability == 90,
    }
    return [kernel for kernel, does in suits.items() if does]


def _best_multistage_kernel(product: Product) -> str | None:
    tilings = {kernel: best_tiling(kernel, product) for kernel in _multistage_kernels(product)}
    if "tf32_wgmma_gemm" in tilings and tilings["tf32_gemm"][:2] == tilings["tf32_wgmma_gemm"][:2]:
        del tilings["tf32_gemm"]  # with the same tile, the estimates are too close to tell, and wgmma is mostly ahead
    return min(tilings, key=lambda kernel: estimate(kernel, tilings[kernel], product), default=None)


def _hopper_kernel(product: Product) -> str | None:
    """The type's kernel on the Hopper loop, unless that would hand the product to another."""
    m, n, k = product.m, product.n, product.k
    if product.capability != 90:
        return None
    if product.dtype == "fp64":
        return None if modular_layout.stand_in(m, n, k, product.sms) else "modular_gemm"
    if product.dtype == "fp32":
        return None if hopper_kernels.split_or_stand_in({}, m, n, k) else "split_gemm"
    return "limb_gemm" if product.dtype == "int32" else "wgmma_gemm"


def rivals(product: Product) -> list[str]:
    """The best kernel of each of the two families, as far as they have one."""
    return [kernel for kernel in (_best_multistage_kernel(product), _hopper_kernel(product)) if kernel]


def _time(kernel: str, product: Product) -> float:
    try:
        return float(nanoseconds(work_of(kernel, product), FITTED[model_of(kernel, product.dtype)]))
    except Skip:  # TMA cannot address so large a matrix
        return float("inf")


def choose(T: DType, m: int, n: int, k: int, layout: str, sms: int, max_shared: int, capability: int) -> str:
    product = Product(T.name, m, n, k, layout, sms, max_shared, capability)
    match rivals(product):
        case []:
            return "tiled_gemm" if T.name in ("fp16", "bf16") else "naive_gemm"
        case [only]:
            return only
        case both:
            return min(both, key=lambda kernel: _time(kernel, product))
