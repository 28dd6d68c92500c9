"""Inputs and figures of the GEMM experiments."""

import numpy as np


def last_five(outputs: dict[str, np.ndarray]) -> dict[str, object]:
    return {"last_five": [float(f"{float(value):.9g}") for value in outputs["c"].reshape(-1)[-5:]]}


def row_index(shape: tuple[int, int]) -> np.ndarray:
    return np.broadcast_to(np.arange(shape[0], dtype=np.float64)[:, None], shape)


def wide_range(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Signed values from 1e-12 to 1e12 within each row, which the guards of modular_gemm and split_gemm exist for."""
    return rng.uniform(-1, 1, shape) * 10.0 ** rng.integers(-12, 13, shape)


def prk_checksum(
    m: int, n: int, k: int, runs: int, accumulated: dict[str, np.ndarray], samples_ms: np.ndarray
) -> dict[str, float]:
    """With A[i, j] = B[i, j] = i, each run adds i k (k - 1) / 2 to every element of C's row i."""
    checksum = float(accumulated["c"].sum(dtype=np.float64))
    expected = runs * n * m * (m - 1) * k * (k - 1) / 4
    if not abs(checksum - expected) <= 1e-8 * expected:
        raise AssertionError(f"the sum of C is {checksum:.10g}, expected {expected:.10g}")
    average_s = float(samples_ms.mean()) / 1e3
    return {
        "checksum": checksum,
        "mflops": round(2e-6 * m * n * k / average_s, 3),
        "average_s": float(f"{average_s:.6g}"),
    }
