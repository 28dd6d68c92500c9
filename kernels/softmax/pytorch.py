"""PyTorch's softmax, on the trial's own buffers and stream."""

from typing import Any

import torch

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Softmax:
    def __init__(self, stream: int, dtype: str, x: Any, y: Any) -> None:
        self._stream = torch.cuda.ExternalStream(stream)
        self._x, self._y = (torch.as_tensor(array, device="cuda").view(_TYPES[dtype]) for array in (x, y))
        self.notes = {"torch_version": torch.__version__}

    def __call__(self) -> None:
        with torch.cuda.stream(self._stream):
            torch.softmax(self._x, dim=1, out=self._y)
