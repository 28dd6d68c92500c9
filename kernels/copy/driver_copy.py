"""The driver's copy: what a kernel that reads and writes everything once can hope for."""

import math
from typing import Any

from cuda.bindings import driver


def copy(stream: int, x: Any, y: Any) -> None:
    (status,) = driver.cuMemcpyDtoDAsync(y.address, x.address, math.prod(x.shape) * x.dtype.itemsize, stream)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the copy failed with {status.name}")
