"""Chooses the kernel that `auto_gemm` runs. `split_gemm` is left out, because it loses accuracy on some inputs."""

from pipeline.schema.dtypes import DType


def choose(T: DType, accumulate: bool, capability: int) -> str:
    if capability == 90 and not accumulate and T.name not in ("fp32", "fp64"):
        return "limb_gemm" if T.name == "int32" else "wgmma_gemm"
    if T.name == "fp64" and capability in (80, 90, 100):  # the other cards have next to no fp64 tensor cores
        return "dmma_gemm"
    if T.name in ("fp32", "fp64", "int32"):
        return "register_gemm"
    if T.name in ("fp16", "bf16"):
        return "mma_gemm" if capability >= 80 else "tiled_gemm"
    return "naive_gemm"
