"""Chooses the kernel that `auto_gemm` runs: of those that suit the type and the card, the one estimated fastest.

Each then runs with its own default tiling. `split_gemm` is left out, because it loses accuracy on some inputs.
"""

from default_tilings import LEAST_K_FOR_HALVES, best_tiling, estimate
from tilings import Product

from pipeline.schema.dtypes import DType

# The cards whose fp64 tensor cores, and whose three tf32 products, are faster than their ordinary arithmetic.
_FAST_FP64 = (80, 90, 100)
_FAST_TF32 = (80, 90, 100, 103)
# What a Hopper kernel takes on even the smallest problem, in nanoseconds.
_HOPPER_FLOORS = {"wgmma_gemm": 4000, "limb_gemm": 12000}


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


def choose(
    T: DType, m: int, n: int, k: int, layout: str, accumulate: bool, sms: int, max_shared: int, capability: int
) -> str:
    product = Product(T.name, m, n, k, layout, sms, max_shared, capability)
    tilings = {kernel: best_tiling(kernel, product) for kernel in _multistage_kernels(product)}
    if "tf32_wgmma_gemm" in tilings and tilings["tf32_gemm"][:2] == tilings["tf32_wgmma_gemm"][:2]:
        del tilings["tf32_gemm"]  # with the same tile, the estimates are too close to tell, and wgmma is mostly ahead
    times = {kernel: estimate(kernel, tiling, product) for kernel, tiling in tilings.items()}
    if capability == 90 and not accumulate and T.name not in ("fp32", "fp64"):
        kernel = "limb_gemm" if T.name == "int32" else "wgmma_gemm"
        times[kernel] = _HOPPER_FLOORS[kernel]
    if not times:
        return "tiled_gemm" if T.name in ("fp16", "bf16") else "naive_gemm"
    return min(times, key=lambda kernel: times[kernel])
