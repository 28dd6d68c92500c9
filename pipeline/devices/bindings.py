"""Small pieces of the driver's API, from cuda-bindings."""

import ctypes
from typing import Any

from cuda.bindings import driver as bindings

from pipeline.devices.device import Fault, Run
from pipeline.schema.plan import TensorMap

_TENSOR_TYPES = {"fp64": "FLOAT64", "fp32": "FLOAT32", "tf32": "FLOAT32", "fp16": "FLOAT16", "bf16": "BFLOAT16"}
_TENSOR_TYPES |= {"fp8": "UINT8", "int8": "UINT8", "int16": "UINT16"}


def checked(answer: tuple[Any, ...]) -> Any:
    """The result of a call to the driver, which gives its status first."""
    if answer[0]:
        raise Fault(f"the CUDA driver answered {answer[0].name}")
    return answer[1] if len(answer) > 1 else None


def encode_tensor_map(tensor_map: TensorMap, address: int) -> bytes:
    """The 128 bytes of a CUtensorMap. The driver counts dimensions from the innermost."""
    array, swizzle = tensor_map.array, f"{tensor_map.swizzle}B" if tensor_map.swizzle else "NONE"
    extents, strides = array.shape[::-1], tensor_map.strides[::-1]
    element = _TENSOR_TYPES.get(array.dtype.name, array.dtype.name.upper())
    encoded = checked(
        bindings.cuTensorMapEncodeTiled(
            getattr(bindings.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}"),
            len(extents),
            address,
            [bindings.cuuint64_t(extent) for extent in extents],
            [bindings.cuuint64_t(stride) for stride in strides or [0]],
            [bindings.cuuint32_t(extent) for extent in tensor_map.box[::-1]],
            [bindings.cuuint32_t(1) for _ in extents],
            bindings.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(bindings.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            bindings.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B,  # streams from DRAM faster
            bindings.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    )
    return ctypes.string_at(encoded.getPtr(), 128)


def as_graph(stream: int, run: Run, repeats: int) -> Run:
    checked(bindings.cuStreamBeginCapture(stream, bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
    for _ in range(repeats):
        run()
    graph = checked(bindings.cuGraphInstantiate(checked(bindings.cuStreamEndCapture(stream)), 0))
    return lambda: checked(bindings.cuGraphLaunch(graph, stream))
