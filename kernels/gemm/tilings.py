"""The tilings of the products built on multistage.cuh: what each needs of a card, and which ones are legal."""

from typing import NamedTuple

_SM_REGISTERS = 65536
_MAX_SPLIT = 65535  # the most that a grid's second dimension holds


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


class Product(NamedTuple):
    """A problem on a card."""

    dtype: str
    m: int
    n: int
    k: int
    layout: str
    sms: int
    max_shared: int
    capability: int

    @property
    def element_bytes(self) -> int:
        return {"fp64": 8, "fp16": 2, "bf16": 2}.get(self.dtype, 4)

    @property
    def sum_bytes(self) -> int:
        return max(self.element_bytes, 4)


class Tiling(NamedTuple):
    """A group of warps covers a tile of C. `groups` in each of `split` blocks take the steps of k in turn."""

    tile_m: int
    tile_n: int
    tile_k: int
    warp_m: int
    warp_n: int
    groups: int
    stages: int
    split: int = 1

    @property
    def group_threads(self) -> int:
        return 32 * (self.tile_m // self.warp_m) * (self.tile_n // self.warp_n)

    @property
    def threads(self) -> int:
        return self.groups * self.group_threads

    def tiles(self, product: Product) -> int:
        return cdiv(product.m, self.tile_m) * cdiv(product.n, self.tile_n)

    def sum_registers(self, product: Product) -> int:
        return self.warp_m * self.warp_n // 32 * product.sum_bytes // 4


def _powers(least: int, most: int) -> tuple[int, ...]:
    return tuple(2**exponent for exponent in range(9) if least <= 2**exponent <= most)


# What each kernel's code can be compiled for.
_ALLOWED: dict[str, dict[str, tuple[int, ...]]] = {
    "register_gemm": {
        "tile_m": _powers(32, 256),
        "tile_n": _powers(32, 256),
        "tile_k": (8, 16),
        "warp_n": (32, 64, 128),
    },
    "mma_gemm": {
        "tile_m": _powers(16, 256),
        "tile_n": _powers(32, 256),
        "tile_k": (32, 64),
        "warp_m": (16, 32, 64),
        "warp_n": (32, 64),
    },
    "dmma_gemm": {
        "tile_m": _powers(16, 128),
        "tile_n": _powers(16, 128),
        "tile_k": (16, 32),
        "warp_m": (16, 32, 64),
        "warp_n": (16, 32),
    },
    "tf32_gemm": {"tile_m": _powers(16, 128), "tile_n": _powers(32, 128), "warp_m": (16, 32, 64)},
    "tf32_wgmma_gemm": {"tile_m": (32, 64), "tile_n": (64, 128), "groups": (1, 2, 3, 4)},
}


def shared_bytes(kernel: str, tiling: Tiling, product: Product) -> int:
    """Each group has a ring of stages. Several groups then use the same memory to add up their tiles."""
    ring = tiling.stages * tiling.tile_k * (tiling.tile_m + tiling.tile_n) * product.element_bytes
    if kernel == "register_gemm":
        ring += tiling.stages * tiling.tile_k * 32  # its rows are padded
    if kernel == "tf32_wgmma_gemm":
        ring += 2 * tiling.tile_m * tiling.tile_k * 4  # two tiles of low halves
    if tiling.groups == 1:
        return ring
    return tiling.groups * max(ring, tiling.tile_m * tiling.tile_n * product.sum_bytes)


def _registers(kernel: str, tiling: Tiling, product: Product) -> int:
    """Roughly what ptxas gives a thread. Halves, and the sums of one step, take more."""
    sums = tiling.sum_registers(product)
    if kernel == "tf32_wgmma_gemm":
        return 100 + 3 * sums // 2
    if kernel == "tf32_gemm" and product.dtype == "fp32":
        return 78 + 15 * sums // 4
    return 80 + 13 * sums // 10


def resident_blocks(kernel: str, tiling: Tiling, product: Product) -> int:
    """How many blocks an SM holds at once. The driver takes 1 KiB of shared memory for each."""
    by_shared = (product.max_shared + 1024) // (shared_bytes(kernel, tiling, product) + 1024)
    by_registers = _SM_REGISTERS // (tiling.threads * _registers(kernel, tiling, product))
    return max(1, min(by_shared, by_registers))


def objection(kernel: str, tiling: Tiling, product: Product) -> str:
    """Why the kernel cannot run with this tiling, or nothing."""
    for name, value in tiling._asdict().items():
        allowed = _ALLOWED[kernel].get(name, (1, 2, 4, 8) if name == "groups" else (value,))
        if value not in allowed:
            if (kernel, name) == ("register_gemm", "warp_n"):
                return f"thread_n must be one of 4, 8, 16, not {value // 8}"
            return f"{name} must be one of {', '.join(map(str, allowed))}, not {value}"
    least_stages = 3 if kernel == "tf32_wgmma_gemm" else 2
    if tiling.stages < least_stages:
        return f"stages must be at least {least_stages}, not {tiling.stages}"
    if not 1 <= tiling.split <= _MAX_SPLIT:
        return f"split must be from 1 to {_MAX_SPLIT}, not {tiling.split}"
    if tiling.warp_m > tiling.tile_m or tiling.warp_n > tiling.tile_n:
        return f"a warp's part of {tiling.warp_m}x{tiling.warp_n} exceeds the tile of {tiling.tile_m}x{tiling.tile_n}"
    if _registers(kernel, tiling, product) > min(255, _SM_REGISTERS // tiling.threads):
        return f"{tiling.threads} threads, each with {tiling.sum_registers(product)} registers of sums, would spill"
    if shared_bytes(kernel, tiling, product) > product.max_shared:
        needed = shared_bytes(kernel, tiling, product)
        return f"needs {needed} bytes of shared memory, and the limit is {product.max_shared}"
    return ""
