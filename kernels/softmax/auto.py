"""Chooses the kernel that `auto_softmax` runs."""


def choose(packs: int, capability: int, max_shared: int) -> str:
    row_bytes = 16 * packs
    if row_bytes <= 4096:
        return "warp_softmax"
    if row_bytes <= max_shared // 4:
        return "block_softmax"
    if capability >= 90 and row_bytes <= 7 * max_shared:
        return "cluster_softmax"
    return "block_softmax" if row_bytes <= max_shared - 1024 else "online_softmax"
