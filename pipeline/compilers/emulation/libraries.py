"""What CUDA has and the CPU device lacks: libraries' headers, and the families of names that they and nvcc declare.

A name in no family, such as a misspelt `__syncthread`, is left for the compiler to report.
"""

import re
from pathlib import Path


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


# Their contents are in cuda_runtime.h.
_PARTS_OF_RUNTIME = _any_of(r"""
    (builtin|device|driver|library|vector)_types\.h  (device|math|vector|common)_functions\.h  host_defines\.h
    cuda_(runtime|device_runtime|profiler)_api\.h  device_(launch_parameters|atomic_functions)\.h  sm_\d+_\w+\.h
""")
_C_LIBRARIES = _any_of(r"""
    cublas(_v2|_api|Lt|Xt)?\.h  cu(dnn|fft|fftXt|sparse|sparseLt|sparse_v2|solverDn|solverSp|tensor|file|pti|Complex)\.h
    curand(_kernel)?\.h  nccl\.h  npp[is]?\.h  nv(ml|rtc|jpeg|ToolsExt\w*|shmemx?)\.h  nvtx3/.*  mma\.h
    cuda_(fp[468]|pipeline\w*|awbarrier\w*|occupancy|e?gl_interop|texture_types)\.h  cuda(Typedefs|Profiler|E?GL)\.h
    (texture|surface)_\w*(types|functions)\.h
""")
_CPP_LIBRARIES = _any_of(r"""
    (cub|thrust|cutlass|cute|torch|ATen|c10|pybind11)/.*  cudnn_frontend\.h  (cuda|nv)/[\w/]+
""")
# The host's standard library serves for CUDA's.
_FROM_STANDARD = "#if __has_include(<{0}>)\n#include <{0}>\n#endif\nnamespace cuda::std {{ using namespace ::std; }}\n"

# A family holds names that the CPU device does have as well. Those are told apart by reading its headers.
BUILT_IN_NAMES = _any_of(
    r"""
    cuda(Graph|UserObject|Array|Mipmapped|Tex|Surface|Resource|Res[A-Z]|ChannelFormat|AddressMode|FilterMode|ReadMode
        |BoundaryMode|Ipc|External|Import|Library|Kernel|Logs?[A-Z]|Launch|Occupancy|Pointer|Memory[A-Z]|Limit|Func
        |DevAttr|DevP2P|DevResource|DevSm|Error[A-Z]|Access|Async|Trigger|Grid|Cluster|SharedMem|Host[A-Z]|Ctx|Cpu|GL
        |Green|Execution|Driver|Enable|Signal|Wait|Destroy|Create|Bind|Unbind|Choose|Init|Invalid|Flush|Thread
        |ComputeMode|DataType|Extent|Pitched|Pos|UUID|Emulation|Atomic|Jit|CG|LibXt|Xt|SyncPolicy)\w*
    cudaMem(Pool|Advise|Prefetch|Range|Attach|Access|Alloc|Location|Handle|Discard|[GS]et\w*Pool)\w*
    cudaMem(cpy|set)(3D|Peer|Batch|Attributes|Flag|SrcAccess|Operand|Node|Params|\w*Array)\w*  cudaMemset2D\w*
    cuda(Malloc|Free)(3D|\w*Array|FromPool)\w*  make_cuda\w+
    cudaDevice(Get|Set|CanAccess|Enable|Disable|Flush|Register|Unregister|Schedule|Map|Lmem|Numa|Graph|Blocking|P2P)\w*
    cuda(Stream|Event)(Get|Set|Add|Attach|Attr|Begin|End|Is|Capture|Copy|Update|Callback|Record|Wait|Inter|Tail|Fire)\w*
    cuda[GS]et(Device(Flags)|Valid|Symbol|Driver|Export|Func|Kernel|Channel|Mipmapped|Surface|Texture|Parameter)\w*
    cu(Init|Device|Driver|Ctx|Mem|Module|Library|Link|Launch|Stream|Event|Func|Graph|Get|Occupancy|Pointer|TensorMap)\w*
    cu(Array|Tex|Surf|Ipc|Kernel|Multicast|Green)\w*  CU[a-z]\w+  cuuint\d+_t  CU_[A-Z]+_\w+  PFN_cu\w+
    CUDA_(SUCCESS|ERROR_[A-Z]+_\w+|[RC]_\d+\w+)  CUDART_[A-Z\d_]+
    tex(1D|2D|3D|Cubemap)\w*  surf(1D|2D|3D|Cubemap)\w*  (make_)?(double|u?long|u?longlong)4_(16|32)a
    __\w+_r[nzud]  __v(abs|add|avg|cmp|hadd|max|min|neg|sad|set|sub|i[abm])\w*  __(shfl(_up|_down|_xor)?|ballot|any|all)
    __(dp2a_\w+|fns|funnelshift_[lr]c|u?r?hadd|uni_sync|barrier_sync\w*|brkpt|prof_trigger|pm\d)
    __(cvta_\w+|is(Global|Shared|Constant|Local|GridConstant|ClusterShared|CtaShared)|cluster\w+|threadfence_cluster|block_size__|nv_\w+)
    __h(add|sub|mul|fma|cmadd|max|min|isnan|b?(eq|ne|lt|le|gt|ge))(u?2?_(sat|relu|nan|mask)|u2?|2)?  h2?tanh_approx
    __half2(u?char\w*|_raw)  __[fd](fma|add|mul)2\w*
    (erfc?inv|erfcx|normcdfinv|cyl_bessel_i[01]|r?norm4d|rnorm)f?  normf  u?ll(min|max)
    (cyl|sph)_(bessel|neumann)\w*  (assoc|sph)_l(aguerre|egendre)[fl]?  (comp_)?ellint_[123][fl]?  riemann_zeta[fl]?
    block_tile_memory  (labeled|binary)_partition  this_(cluster|thread)  cluster_group  memcpy_async  wait_prior
    invoke_one\w*  (reduce|(in|ex)clusive_scan)_(update|store)\w*  barrier_(arrive|wait)
""".replace("\n        |", "|")
)

# These count only in a file that includes a library.
LIBRARY_NAMES = _any_of(r"""
    (cublas|cudnn|cufft|cusparse|cusolver|cutensor|curand|cupti|nccl|nvml|nvrtc|nvjpeg|nvtx|npp[is]?)[A-Z]\w*
    (CUBLAS|CUBLASLT|CUDNN|CUFFT|CUSPARSE|CUSOLVER|CUTENSOR|CURAND|NCCL|NVML|NVRTC|NVTX|NPP)_\w+  Npp[\dA-Zi]\w*
    (CUB|THRUST|CUTLASS|CUTE|TORCH|AT|C10|PYBIND11|NV)_[A-Z]\w+  curand(_\w+)?  nvshmem\w+  __(pipeline|mbarrier)_\w+
    (make_)?cu(Float|Double)?Complex  cuC(add|sub|mul|div|abs|real|imag|fma)f?  cuConjf?
""")
LIBRARY_NAMESPACES = _any_of(
    "cub thrust cutlass cute torch at c10 pybind11 py nvcuda wmma cuda nv nvtx3 cudnn_frontend"
)


def stand_in(header: str) -> str | None:
    """The text that takes the place of one of CUDA's headers. None for any other header.

    A library's stand-in declares none of the library, only what files count on it to include.
    """
    if _PARTS_OF_RUNTIME.fullmatch(header):
        return ""
    if header.startswith("cooperative_groups/"):
        return "#include <cooperative_groups.h>\n"
    if header.startswith("cuda/std/"):
        return _FROM_STANDARD.format(header.removeprefix("cuda/std/"))
    included = ["cuda.h", "cuda_bf16.h"]
    if _CPP_LIBRARIES.fullmatch(header):
        included += ["algorithm", "cassert", "cfloat", "climits", "iostream", "limits", "stdexcept", "vector"]
    elif not _C_LIBRARIES.fullmatch(header):
        return None
    return "".join(f"#include <{name}>\n" for name in included)


def any_in(folder: Path) -> bool:
    """Whether this folder of stand-ins has one for a library."""
    headers = (str(path.relative_to(folder)) for path in folder.rglob("*"))
    return any(_C_LIBRARIES.fullmatch(header) or _CPP_LIBRARIES.fullmatch(header) for header in headers)


def write_stand_in(header: str, folder: Path) -> bool:
    """Says whether it has written one that was not there."""
    text, path = stand_in(header), folder / header
    if text is None or ".." in header or path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return True
