"""The gallery's operations in NumPy, written as a user would, and the inputs that some of them need."""

import numpy as np
from scipy.special import erf, logsumexp

Array = np.ndarray


def gelu(x: Array) -> Array:
    return x / 2 * (1 + erf(x / 2**0.5))


def softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


def swiglu(gate: Array, up: Array) -> Array:
    return gate / (1 + np.exp(-gate)) * up


def rotary(x: Array, n: int, d: int) -> Array:
    angles = np.outer(np.arange(n), 10000 ** (-np.arange(0, d, 2) / d))
    a, b = np.split(x, 2, axis=1)
    return np.hstack([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)])


def adam(g: Array, w: Array, m: Array, v: Array, beta1: float, beta2: float) -> tuple[Array, Array, Array]:
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    return w - 1e-3 * m / (1 - beta1**10) / (np.sqrt(v / (1 - beta2**10)) + 1e-8), m, v


def max_pool(x: Array) -> Array:
    return x.max(axis=1)


def layer_norm(x: Array) -> Array:
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)


def rms_norm(x: Array, w: Array) -> Array:
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * w


def log_softmax(x: Array) -> Array:
    return x - logsumexp(x, axis=1, keepdims=True)


def cross_entropy(x: Array, labels: Array) -> Array:
    return np.where(labels < 0, 0, logsumexp(x, axis=1) - x[np.arange(len(x)), labels])


def quantise(x: Array) -> tuple[Array, Array]:
    scales = np.abs(x).max(axis=1) / 127
    return np.rint(x / scales[:, None]), scales


def attention(q: Array, k: Array, v: Array) -> Array:
    scores = np.where(np.tri(len(q), dtype=bool), q @ k.T / q.shape[1] ** 0.5, -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights @ v / weights.sum(axis=1, keepdims=True)


def total(x: Array) -> Array:
    return x.sum()


def vector_norm(x: Array) -> Array:
    return np.sqrt((x * x).sum())


def scan(x: Array) -> Array:
    return x.cumsum(axis=1)


def scatter_add(x: Array, index: Array, bins: int) -> Array:
    return np.bincount(index, x, bins)


def histogram(x: Array) -> Array:
    return np.bincount(np.floor((x + 3) / 6 * 50).clip(0, 49).astype(int), minlength=50)


def gram(x: Array) -> Array:
    return np.ma.array(x @ x.T, mask=~np.tri(len(x), dtype=bool))


def sort(x: Array) -> Array:
    return np.sort(x, axis=1)


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    indices = np.argsort(-x, axis=1)[:, :k]
    return np.take_along_axis(x, indices, axis=1), indices


def is_a_top_k(inputs: dict[str, Array], outputs: dict[str, Array], expected: dict[str, Array]) -> None:
    """Among equal values, any index will do."""
    indices = outputs["indices"]
    assert (outputs["values"] == expected["values"]).all(), "these are not the largest values"
    assert (np.take_along_axis(inputs["x"], indices, axis=1) == outputs["values"]).all(), "an index is another value's"
    assert np.diff(np.sort(indices, axis=1), axis=1).all(), "an index is repeated"


def with_ties(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.choice(rng.standard_normal(4 * shape[-1]), shape)


def class_labels(rng: np.random.Generator, shape: tuple[int, ...], cols: int) -> Array:
    """A tenth are ignored, and the first classes are the commonest."""
    return np.where(rng.random(shape) < 0.1, -1, cols * rng.random(shape) ** 3)


def skewed_bins(rng: np.random.Generator, shape: tuple[int, ...], bins: int) -> Array:
    return bins * rng.random(shape) ** 3
