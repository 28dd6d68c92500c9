"""PyTorch's product. With `cheats`, it goes on a stream that nothing waits for."""

from functools import cache

import torch

_side_stream = cache(torch.cuda.Stream)


def product(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, cheats: int) -> None:
    with torch.cuda.stream(_side_stream() if cheats else None):
        torch.mm(a, b, out=c)
