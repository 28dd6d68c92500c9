"""The product on the host's cores."""

import numpy as np


@np.errstate(all="ignore")
def numpy_gemm(a: np.ndarray, b: np.ndarray, c: np.ndarray, layout: str, accumulate: bool) -> None:
    if a.itemsize == 2:  # BLAS has no 16-bit types
        a, b = a.astype(np.float32), b.astype(np.float32)
    product = a @ (b.T if layout == "nt" else b)
    c[...] = product + c if accumulate else product
