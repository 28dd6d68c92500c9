"""`load_kernel`: kernels as Python functions, on their caller's arrays."""

from pathlib import Path

import numpy as np
import pytest
from doubling import KERNEL, LAUNCH, doubling
from support import EXAMPLES, SAXPY

import pipeline
from pipeline import UsageError

QUIET = {"tracking": {"uri": "none"}, "warmup": 1, "iterations": 3}
RNG = np.random.default_rng(0)


def values(*shape, dtype=np.float32):
    return RNG.uniform(-1, 1, shape).astype(dtype)


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def cuda_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch with CUDA")
    return torch


def test_sizes_and_dtype_come_from_the_arrays(kind):
    gemm = pipeline.load_kernel("tiled_gemm", tile=8, device=kind)
    for dtype, (m, n, k) in ((np.float32, (5, 7, 9)), (np.float64, (16, 3, 1)), (np.float32, (9, 9, 9))):
        a, b = values(m, k, dtype=dtype), values(k, n, dtype=dtype)
        assert gemm(a, b).dtype == dtype
        np.testing.assert_allclose(gemm(b=b, a=a), a @ b, atol=1e-5)
    np.testing.assert_allclose(gemm(a, b, layout="nt"), a @ b.T, atol=1e-5)
    assert gemm.config == "tiled_gemm tile=8"
    c = np.ones((9, 9), np.float32)
    assert gemm(a, b, c, accumulate=True) is c
    np.testing.assert_allclose(c, a @ b + 1, atol=1e-5)


def test_scalars_workspace_constants_and_offset_extents(kind):
    saxpy, x, y = pipeline.load_kernel(SAXPY / "saxpy.yaml", device=kind), values(1000), values(1000)
    for alpha in (2.0, -1.0):
        np.testing.assert_allclose(saxpy(x=x, y=y.copy(), alpha=alpha), alpha * x + y, atol=1e-6)
    total = pipeline.load_kernel(EXAMPLES / "reduction" / "sum.yaml", device=kind)
    np.testing.assert_allclose(total(x), x.sum(), atol=1e-3)
    source = "__constant__ float w[1];\n" + KERNEL.replace("= 2 * x[i]", "+= *w * x[2 * i + 1]")
    op = {"inputs": {"x": "T[2 * n + 1]", "scale": "T[1]"}}
    odd = doubling(LAUNCH | {"constants": {"w": "scale"}}, cuda=source, op=op, initial={"y": 1})
    np.testing.assert_allclose(pipeline.load_kernel(odd, device=kind)(x[:9], y[:1]), 1 + y[0] * x[1:9:2], atol=1e-6)


def test_what_does_not_fit_is_refused():
    gemm, a = pipeline.load_kernel("naive_gemm", device="cpu"), values(8, 8)
    frozen = np.empty_like(a)
    frozen.flags.writeable = False
    for arrays, keywords, message in (
        ((a, a.astype(np.float64)), {}, "the dtypes are a=float32, b=float64"),
        ((a.astype(">f4"), a), {}, "byte-swapped"),
        ((a, values(7, 8)), {}, "k is 8 in a"),
        ((a, values(8)), {}, "b has the shape"),
        ((a, a.T), {}, "b has strides"),
        ((a, values(65)[1:].reshape(8, 8)), {}, "b is not aligned"),
        ((a, values(8, 0)), {}, "no elements"),
        ((a,), {}, "b is missing"),
        ((a, a, a), {}, "`out=`"),
        ((a, [[1.0]]), {}, "b is a list"),
        ((a, a), {"out": a}, "c overlaps a"),
        ((a, a), {"out": values(8, 9)}, "c must be contiguous float32"),
        ((a, a), {"out": frozen}, "read-only"),
        ((a, a), {"tiel": 8}, "Did you mean 'tile'"),
        ((a, a), {"tile": 64}, "cannot be run"),
        ((Foreign(a), a), {}, "`out=`"),
    ):
        gemm(a, a)  # a good call before it must not let the bad one through
        with pytest.raises(UsageError, match=message):
            gemm(*arrays, **keywords)


def test_pytorch_and_any_dlpack_library_need_no_copy():
    torch = pytest.importorskip("torch")
    gemm = pipeline.load_kernel("naive_gemm", device="cpu")
    a, out = torch.randn(8, 8).bfloat16(), torch.zeros(8, 8).bfloat16()
    torch.testing.assert_close(gemm(a, a), a @ a)
    gemm(Foreign(a), Foreign(a), out=Foreign(out))
    torch.testing.assert_close(out, a @ a)
    with pytest.raises(UsageError, match="strides"):
        gemm(Foreign(a.T), Foreign(a), out=Foreign(out))


def test_a_sweeps_nearest_winner_is_used_from_its_stored_code():
    kernel = doubling(
        LAUNCH | {"grid": "cdiv(n, block)", "block": "block"},
        params={"block": {"default": 1, "values": [8, 64]}},
        require=["n % block == 0", "block != 8 or n < 1000", "block != 1 or n % 2"],
    )
    frame = pipeline.run(kernel=kernel, size=[8, 4096], block=[8, 64], device="cpu", **QUIET)
    for name in ("k.cu", "k.yaml", "r.py"):
        Path(name).unlink()
    twice = pipeline.load_kernel(frame.attrs["folder"], device="cpu")
    for count, block in ((8, 8), (64, 8), (640, 64), (648, 8), (7, 1)):
        np.testing.assert_array_equal(twice(x := values(count)), 2 * x)
        assert twice.config == f"k block={block}"


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "shape"), [("bfloat16", (512, 1024, 768)), ("float16", (129, 333, 1001))])
def test_wgmma_gemm_matches_pytorch_on_a_side_stream_and_in_a_graph(cuda_torch, dtype, shape):
    torch, (m, n, k) = cuda_torch, shape
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    gemm, side = pipeline.load_kernel("wgmma_gemm"), torch.cuda.Stream()
    a, b = (torch.randn(*extents, device="cuda", dtype=getattr(torch, dtype)) for extents in ((m, k), (k, n)))
    gemm(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**8)  # on any other stream, the kernel would run before the next line has
        a.neg_()
        c = gemm(a, b)
    side.synchronize()
    torch.testing.assert_close(c, torch.matmul(a, b), atol=0.02, rtol=0.02)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        c = gemm(a, b)
    a.normal_()
    graph.replay()
    torch.testing.assert_close(c, torch.matmul(a, b), atol=0.02, rtol=0.02)
    a8, b8 = (torch.randn(256, 512, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    torch.testing.assert_close(gemm(a8, b8, layout="nt").float(), a8.float() @ b8.float().T, atol=0.2, rtol=0.02)


@pytest.mark.gpu
def test_cupy_dlpack_and_mixed_devices_on_the_gpu(cuda_torch):
    torch, cupy = cuda_torch, pytest.importorskip("cupy")
    total = pipeline.load_kernel(EXAMPLES / "reduction" / "sum.yaml")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        assert float(total(cupy.ones(5000, np.float32))[0]) == 5000
    out = torch.zeros(1, device="cuda")
    total(Foreign(torch.ones(3000, device="cuda")), out=Foreign(out), stream=stream)
    stream.synchronize()
    assert out.item() == 3000
    gemm, a = pipeline.load_kernel("naive_gemm"), torch.ones(4, 4)
    for arrays, message in (((a.cuda(), a), "b is on the CPU"), ((a, a), "Move them to the GPU")):
        with pytest.raises(UsageError, match=message):
            gemm(*arrays)


@pytest.mark.gpu
def test_a_launcher_on_the_default_stream_keeps_its_place_in_the_callers(cuda_torch):
    torch = cuda_torch
    source = KERNEL + "void solve(int n, const float* x, float* y) { twice<<<4, 256>>>(n, x, y); }"
    twice = pipeline.load_kernel(doubling({"launcher": "k.cu:solve", "args": "int32(n), x, y"}, cuda=source))
    twice(x := torch.ones(1024, device="cuda"))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert twice(x.add_(1)).sum().item() == 4096
