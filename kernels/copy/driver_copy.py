"""The driver's copy: what a kernel that reads and writes everything once can hope for."""

import math
from typing import Any

from cuda.bindings import driver

from pipeline.devices.bindings import checked


def copy(stream: int, x: Any, y: Any) -> None:
    checked(driver.cuMemcpyDtoDAsync(y.address, x.address, math.prod(x.shape) * x.dtype.itemsize, stream))
