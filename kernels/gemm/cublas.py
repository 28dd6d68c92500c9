"""cuBLASLt, with the fastest of the algorithms that its heuristic offers."""

import os
import statistics
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from nvmath.bindings import cublasLt as lt
from nvmath.bindings.cublas import ComputeType, Operation

from pipeline.devices.device import Device
from pipeline.errors import Skip

_CANDIDATES = 16
_DATA_TYPES = {"fp32": 0, "tf32": 0, "fp64": 1, "fp16": 2, "int8": 3, "int32": 10, "bf16": 14, "fp8": 28}
_MATH = {"fp64": ("COMPUTE_64F", "fp64"), "tf32": ("COMPUTE_32F_FAST_TF32", "fp32"), "int8": ("COMPUTE_32I", "int32")}
_EMULATED = {"fp32": "COMPUTE_32F_EMULATED_16BFX9", "fp64": "COMPUTE_64F_EMULATED_FIXEDPOINT"}
_VARIABLES = ("CUBLAS_EMULAT", "CUBLAS_FIXEDPOINT", "NVIDIA_TF32_OVERRIDE")  # these overrule the mode that is asked for
_handle = cache(lt.create)
_winners: dict[object, int] = {}  # a baseline must be the same algorithm in every trial that it joins


def _set(setter: Callable[..., None], descriptor: int, attribute: int, value: np.generic) -> None:
    held = np.array(value)
    setter(descriptor, attribute, held.ctypes.data, held.nbytes)


class Matmul:
    """cuBLAS is column-major, where our row-major C = A B reads as C' = B' A'."""

    def __init__(
        self,
        device: Device,
        dtype: str,
        out: str,
        a: Any,
        b: Any,
        c: Any,
        scratch: Any,
        layout: str,
        accumulate: bool,
        mode: str = "native",
    ) -> None:
        math, scale = _MATH.get(dtype, ("COMPUTE_32F", "fp32"))
        if mode == "emulated":
            math = _EMULATED[dtype]
        try:
            operation = lt.matmul_desc_create(ComputeType[math], _DATA_TYPES[scale])
        except (KeyError, lt.cuBLASLtError):
            raise Skip(f"needs a newer cuBLAS or nvmath-python, for {math}") from None
        transpose = np.int32(Operation.T if layout == "nt" else Operation.N)
        _set(lt.matmul_desc_set_attribute, operation, lt.MatmulDescAttribute.TRANSA, transpose)
        b_layout, a_layout, c_layout = (
            lt.matrix_layout_create(_DATA_TYPES[kind], array.shape[1], array.shape[0], array.shape[1])
            for kind, array in ((dtype, b), (dtype, a), (out, c))
        )
        preference, attributes = lt.matmul_preference_create(), lt.MatmulPreferenceAttribute
        prefer = partial(_set, lt.matmul_preference_set_attribute, preference)
        prefer(attributes.MAX_WORKSPACE_BYTES, np.uint64(scratch.shape[0]))
        if c.dtype.itemsize == 2:  # partial sums rounded to 16 bits would fail validation, as they do for any kernel
            prefer(attributes.REDUCTION_SCHEME_MASK, np.uint32(lt.ReductionScheme.COMPUTE_TYPE))

        self._offers, found = lt.MatmulHeuristicResult(_CANDIDATES), np.zeros(1, np.int32)
        question = (_handle(), operation, b_layout, a_layout, c_layout, c_layout, preference)
        try:
            lt.matmul_algo_get_heuristic(*question, _CANDIDATES, self._offers.ptr, found.ctypes.data)
        except lt.cuBLASLtError as error:
            raise Skip(f"cuBLASLt has no algorithm for this problem: {error}") from None
        count = int(found[0])
        if not count:
            raise Skip("cuBLASLt has no algorithm for this problem")

        self._factors = np.array([1, accumulate], scale.replace("fp", "float"))
        alpha, beta = self._factors.ctypes.data, self._factors[1:].ctypes.data
        operands = (alpha, b.address, b_layout, a.address, a_layout, beta, c.address, c_layout, c.address, c_layout)
        rest = (scratch.address, scratch.shape[0], device.stream)
        runs = [partial(lt.matmul, _handle(), operation, *operands, self._offers[i].ptr, *rest) for i in range(count)]
        problem = (dtype, a.shape, b.shape, layout, accumulate, math)
        if problem not in _winners:
            _winners[problem] = _fastest(device, runs)
        self._run = runs[_winners[problem]]
        self.notes = {
            "math_mode": math,
            "cublas_version": lt.get_version(),
            "cublas_algorithm": f"heuristic {_winners[problem] + 1} of {count}",
        }
        self.notes |= {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}

    def __call__(self) -> None:
        self._run()


def _fastest(device: Device, runs: list[Any]) -> int:
    """Interleaved heats, each of which drops the slower half."""
    for run in runs:
        run()  # loads its code
    field = list(range(len(runs)))
    while len(field) > 1:
        rounds = [device.time([runs[index] for index in field], cold=True) for _ in range(max(3, 24 // len(field)))]
        medians = map(statistics.median, zip(*rounds, strict=True))
        field = [index for _, index in sorted(zip(medians, field, strict=True))[: len(field) // 2]]
    return field[0]
