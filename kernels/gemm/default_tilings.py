"""The default tilings of the products built on multistage.cuh. Each one's YAML names its function under `derive`.

A default is the tiling with the least estimated time, among a few shapes of block and the ways to split k over them.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from gemm_costs import nanoseconds, work_of
from gemm_fitted import FITTED
from tilings import Product, Tiling, cdiv, objection, shared_bytes

from pipeline import Skip
from pipeline.schema.dtypes import DType

# Under this k, the error of cutting values into halves is not small beside that of any fp32 sum.
LEAST_K_FOR_HALVES = 32
_MOST_SUM_REGISTERS = 128
_MOST_PARTS = 132  # beyond this, adding the parts takes longer than making them

# tile_m, tile_n, tile_k, warp_m, warp_n, groups, stages
BLOCKS = {
    "register_gemm": [
        Tiling(32, 32, 8, 32, 32, 8, 3),
        Tiling(32, 32, 8, 32, 32, 4, 4),
        Tiling(32, 64, 8, 32, 32, 4, 4),
        Tiling(32, 128, 8, 32, 32, 2, 4),
        Tiling(64, 64, 8, 32, 32, 1, 3),
        Tiling(64, 64, 8, 32, 64, 1, 3),
        Tiling(64, 128, 8, 32, 64, 2, 3),
        Tiling(128, 128, 8, 32, 64, 1, 3),
        Tiling(128, 256, 8, 32, 128, 1, 3),
    ],
    "mma_gemm": [
        Tiling(16, 32, 64, 16, 32, 4, 4),
        Tiling(16, 128, 64, 16, 32, 1, 4),
        Tiling(32, 32, 64, 32, 32, 4, 4),
        Tiling(32, 64, 64, 32, 32, 2, 4),
        Tiling(64, 32, 64, 32, 32, 2, 4),
        Tiling(64, 64, 32, 32, 32, 1, 4),
        Tiling(64, 128, 64, 64, 32, 2, 4),
        Tiling(64, 128, 64, 64, 32, 1, 4),
        Tiling(128, 128, 32, 64, 64, 1, 3),
        Tiling(128, 128, 64, 64, 64, 1, 3),
    ],
    "dmma_gemm": [
        Tiling(16, 16, 16, 16, 16, 8, 3),
        Tiling(16, 32, 16, 16, 32, 4, 4),
        Tiling(32, 32, 16, 16, 16, 1, 4),
        Tiling(32, 32, 16, 32, 32, 4, 4),
        Tiling(32, 64, 16, 32, 32, 2, 4),
        Tiling(32, 64, 16, 32, 32, 4, 4),
        Tiling(64, 32, 16, 32, 32, 4, 4),
        Tiling(64, 64, 16, 32, 32, 1, 4),
        Tiling(64, 64, 16, 32, 32, 2, 4),
        Tiling(128, 64, 16, 64, 32, 1, 4),
    ],
    "tf32_gemm": [
        Tiling(16, 32, 32, 16, 32, 4, 4),
        Tiling(16, 64, 32, 16, 32, 4, 4),
        Tiling(32, 32, 32, 32, 32, 8, 3),
        Tiling(32, 64, 32, 32, 32, 2, 4),
        Tiling(64, 64, 32, 32, 32, 1, 3),
        Tiling(64, 128, 32, 64, 32, 2, 4),
        Tiling(64, 128, 32, 64, 32, 1, 4),
    ],
    "tf32_wgmma_gemm": [
        Tiling(32, 64, 32, 32, 16, 2, 4),
        Tiling(32, 64, 32, 32, 16, 4, 3),
        Tiling(32, 128, 32, 32, 32, 2, 4),
        Tiling(64, 64, 32, 64, 16, 1, 3),
        Tiling(64, 128, 32, 64, 32, 2, 3),
        Tiling(64, 128, 32, 64, 32, 1, 4),
    ],
}


def model_of(kernel: str, dtype: str) -> str:
    """The name of the constants in gemm_fitted.py. Types that move the same bytes share theirs."""
    fitted_on = {"fp16": "bf16", "int32": "fp32"}.get(dtype, dtype)
    return f"{kernel} {fitted_on}"


def estimate(kernel: str, tiling: Tiling, product: Product) -> float:
    """In nanoseconds."""
    return float(nanoseconds(work_of(kernel, tiling, product), FITTED[model_of(kernel, product.dtype)]))


def _splits(block: Tiling, product: Product) -> list[int]:
    """No split, and those that give each SM up to three blocks. Each is the least that takes its number of turns."""
    if block.sum_registers(product) >= _MOST_SUM_REGISTERS:  # with a split's indices too, it spills on some cards
        return [1]
    tiles, turns = block.tiles(product), cdiv(product.k, block.tile_k * block.groups)
    wanted = {1, *(halves * product.sms // 2 // tiles for halves in (1, 2, 4, 6))}
    if tiles < 2 * product.sms:
        wanted.add(2)
    return sorted({cdiv(turns, cdiv(turns, split)) for split in wanted if 1 <= split <= _MOST_PARTS})


def _adapted(kernel: str, block: Tiling, product: Product, given: Mapping[str, int]) -> Tiling:
    """The block with the given values, and with fewer stages or groups if the card then has no room for it."""
    block = block._replace(**given)
    if kernel == "tf32_wgmma_gemm":
        block = block._replace(warp_m=block.tile_m, warp_n=max(block.tile_n // 4, 1))
    for groups in [given["groups"]] if "groups" in given else range(block.groups, 0, -1):
        for stages in [given["stages"]] if "stages" in given else range(block.stages, 1, -1):
            if not objection(kernel, block._replace(groups=groups, stages=stages), product):
                return block._replace(groups=groups, stages=stages)
    return block


def _is_cramped(kernel: str, block: Tiling, product: Product) -> bool:
    """Whether sums fill the registers that copies of single elements need, so that the block spills or stalls."""
    if block.sum_registers(product) < _MOST_SUM_REGISTERS:
        return False
    if kernel == "register_gemm":
        return product.dtype == "fp64" and (product.layout == "nt" or block.groups > 1)
    b_cols = product.k if product.layout == "nt" else product.n
    return any(cols * product.element_bytes % 16 for cols in (product.k, b_cols))


def candidates(kernel: str, product: Product, given: Mapping[str, int]) -> Iterator[Tiling]:
    """The legal tilings with the given values, made from the blocks that differ least from those."""
    ranked = []
    for original in BLOCKS[kernel]:
        block = _adapted(kernel, original, product, given)
        differences = sum(getattr(original, name) != value for name, value in given.items())
        ranked.append(((_is_cramped(kernel, block, product), differences), block))
    legal = [(rank, block) for rank, block in ranked if not objection(kernel, block, product)]
    if not legal:
        raise Skip(objection(kernel, min(ranked)[1], product))
    first_rank = min(legal)[0]
    for block in dict.fromkeys(block for rank, block in legal if rank == first_rank):
        for split in [given["split"]] if "split" in given else _splits(block, product):
            yield block._replace(split=split)


@lru_cache(4096)
def best_tiling(kernel: str, product: Product, given: tuple[tuple[str, int], ...] = ()) -> Tiling:
    return min(candidates(kernel, product, dict(given)), key=lambda tiling: estimate(kernel, tiling, product))


def _deriver(kernel: str) -> Callable[..., dict[str, int]]:
    def derive(
        given: dict[str, int], T: DType, m: int, n: int, k: int, layout: str, sms: int, max_shared: int, capability: int
    ) -> dict[str, int]:
        if "thread_n" in given:  # register_gemm's lanes are 4 down by 8 across
            given["warp_n"] = 8 * given.pop("thread_n")
        product = Product(T.name, m, n, k, layout, sms, max_shared, capability)
        tiling = best_tiling(kernel, product, tuple(item for item in given.items() if item[0] in Tiling._fields))
        return tiling._asdict() | {
            "thread_n": tiling.warp_n // 8,
            "group_threads": tiling.group_threads,
            "shared_bytes": shared_bytes(kernel, tiling, product),
        }

    return derive


register_gemm = _deriver("register_gemm")
mma_gemm = _deriver("mma_gemm")
dmma_gemm = _deriver("dmma_gemm")
tf32_gemm = _deriver("tf32_gemm")
tf32_wgmma_gemm = _deriver("tf32_wgmma_gemm")


def plain_if_shallow(T: DType, k: int) -> str | None:
    return "register_gemm" if T.name == "fp32" and k < LEAST_K_FOR_HALVES else None
