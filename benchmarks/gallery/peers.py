"""PyTorch's own version of each operation in the gallery."""

import torch
from torch import Tensor
from torch.nn import functional


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x)


def softplus(x: Tensor) -> Tensor:
    return functional.softplus(x)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def rotary(x: Tensor) -> Tensor:
    n, d = x.shape
    frequencies = 1 / 10000 ** (torch.arange(0, d, 2, device=x.device) / d)
    angles = torch.outer(torch.arange(n, device=x.device), frequencies).repeat(1, 2)
    a, b = x.chunk(2, dim=1)
    return x * angles.cos().to(x.dtype) + torch.cat([-b, a], dim=1) * angles.sin().to(x.dtype)


def adam(g: Tensor, w: Tensor, m: Tensor, v: Tensor, beta1: float, beta2: float) -> tuple[Tensor, Tensor, Tensor]:
    w, m, v = w.clone(), m.clone(), v.clone()
    w.grad = g.float()
    optimizer = torch.optim.Adam([w], betas=(beta1, beta2), fused=True)
    optimizer.state[w] = {"step": torch.full((), 9.0, device=w.device), "exp_avg": m, "exp_avg_sq": v}
    optimizer.step()
    return w, m, v


def max_pool(x: Tensor) -> Tensor:
    return functional.max_pool1d(x, 4).squeeze(1)


def layer_norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[1:])


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return functional.rms_norm(x, w.shape, w, 1e-5)


def log_softmax(x: Tensor) -> Tensor:
    return functional.log_softmax(x, dim=1)


def cross_entropy(x: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(x, labels.long(), ignore_index=-1, reduction="none")


def quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    scales = x.abs().amax(dim=1).float() / 127
    return (x / scales[:, None]).round().to(torch.int8), scales


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q[None, None], k[None, None], v[None, None], is_causal=True)[0, 0]


def total(x: Tensor) -> Tensor:
    return x.sum(dim=0, keepdim=True, dtype=torch.float32)


def vector_norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, keepdim=True, dtype=torch.float32)


def scan(x: Tensor) -> Tensor:
    return x.cumsum(dim=1)


def scatter_add(x: Tensor, index: Tensor, bins: int) -> Tensor:
    return torch.zeros(bins, device=x.device).index_add_(0, index, x.float())


def histogram(x: Tensor) -> Tensor:
    return torch.histc(x.float().clamp(-3, 3), 50, -3, 3).int()


def gram(x: Tensor) -> Tensor:
    return x @ x.T


def sort(x: Tensor) -> Tensor:
    return x.sort(dim=1).values


def top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values, indices = x.topk(k, dim=1)
    return values, indices.int()
