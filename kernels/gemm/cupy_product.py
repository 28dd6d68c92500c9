"""CuPy's product, on the trial's own buffers and stream. It is the peer for int32, which cuBLAS lacks."""

from typing import Any

import cupy


class Matmul:
    def __init__(self, stream: int, a: Any, b: Any, c: Any, layout: str) -> None:
        self._stream = cupy.cuda.ExternalStream(stream)
        self._a, self._b, self._c = map(cupy.asarray, (a, b, c))
        if layout == "nt":
            self._b = self._b.T
        self.notes = {"cupy_version": cupy.__version__}

    def __call__(self) -> None:
        with self._stream:
            cupy.matmul(self._a, self._b, out=self._c)
