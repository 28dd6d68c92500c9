"""The CPU device on files as people write them. One file has many modes, chosen by an argument, to compile once."""

import ml_dtypes
import numpy as np
import pytest
from doubling import KERNEL, LAUNCH, doubling, write
from support import OFFLINE, command, results

import pipeline

MODES = {"params": {"mode": 0}}
LAUNCHER = {"launcher": "k.cu:solve", "args": "int32(n), x, y, int32(mode)"}
GO = "twice<<<(n + 255) / 256, 256>>>(n, x, y);"


def switch(cases):
    branches = "\n".join(f"case {mode}: {{ {body} }} break;" for mode, (body, _, _) in enumerate(cases))
    return f"switch (mode) {{\n{branches}\n}}"


def assert_outcomes(lab, kernel, cases):
    """Each case is some code, the status that it must end with, and words of the reason."""
    outcomes = lab.run(f"kernel={kernel} size=512 mode={','.join(map(str, range(len(cases))))}")
    for (body, status, words), outcome in zip(cases, outcomes, strict=True):
        assert outcome.status == status and words in outcome.reason, (body, outcome)


def test_a_whole_program_with_libraries_that_the_kernel_does_not_use(cpu):
    write(
        "common.h",
        """
        #include <cublas_v2.h>
        #include <cub/cub.cuh>
        #include <thrust/device_vector.h>
        #include <torch/extension.h>
        #include <device_launch_parameters.h>
        extern "C" { int renamed(int) asm("abs"); }
        static cublasHandle_t handle;
        struct Owner { cublasHandle_t own; ~Owner() { cublasDestroy(own); } } owner;
        void check(cublasStatus_t status) { if (status != CUBLAS_STATUS_SUCCESS) exit(1); }
        void check(cudaError_t status) { if (status) exit(1); }
        """,
    )
    source = f"""#include "common.h"
        {KERNEL}
        __global__ void other(float* y) {{ *y = cub::WarpReduce<float>().Sum(*y); }}
        torch::Tensor forward(torch::Tensor x) {{ return x; }}
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("forward", &forward, "<<<;}}"); }}
        void in_another_file();
        int main() {{
          float *x, *y; int n = 8;
          check(cudaMalloc(&x, 32)); check(cublasCreate(&handle)); in_another_file();
          thrust::device_vector<float> unused(n);
          {GO}
          abort();
        }}"""
    cpu.passes(f"kernel={doubling(cuda=source)}")


def test_launchers_run_fail_or_name_the_limit(cpu):
    before = """#include <cublas_v2.h>
        #include <stdexcept>
        __constant__ float factor;
        void prepare() { const float two = 2; cudaMemcpyToSymbol(factor, &two, sizeof two); }
        namespace mine { template <class T, int Block> __global__ void scale(long n, const T* x, T* y) {
          for (x += threadIdx.x, y += threadIdx.x; n > threadIdx.x; n -= Block, x += Block, y += Block)
            *y = *x * factor;
        } }
        __global__ void parent(int n, const float* x, float* y) { twice<<<2, 256>>>(n, x, y); }
        template <class T> __global__ void from_shared(const T* x, T* y) {
          extern __shared__ __align__(16) unsigned char raw[];
          __shared__ T a[512], b;
          T* staged = (T*)raw + 20000;
          staged[511 - threadIdx.x] = a[511 - threadIdx.x] = x[511 - threadIdx.x], b = 0;
          __syncthreads();
          y[threadIdx.x] = staged[threadIdx.x] + a[threadIdx.x] + b;
        }"""
    staged = """float* t; cudaStream_t s; cudaStreamCreate(&s); cudaMalloc(&t, 4 * n - SHORT);
        twice<<<dim3(n >> 8), 256, 0, s>>>(n, x, t);
        cudaMemcpyAsync(y, t, 4 * n, cudaMemcpyDeviceToDevice, s); cudaStreamSynchronize(s); cudaFree(t);"""
    allow = "cudaFuncSetAttribute(from_shared<float>, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);"
    large = "from_shared<<<1, 512, 90000>>>(x, y);"
    cases = [
        (f"if (n) {GO} else abort();", "ok", ""),
        ("mine::scale<float, 64><<<1, 64>>>(n, x, y);", "ok", ""),
        (staged.replace("SHORT", "0"), "ok", ""),
        (allow + large, "ok", ""),
        (large, "crashed", "See cudaFuncSetAttribute"),
        (staged.replace("SHORT", "4"), "wrong", "twice wrote up to 4 bytes past the end of memory from cudaMalloc"),
        ("twice<<<1, 2048>>>(n, x, y);", "crashed", "solve failed: invalid configuration argument"),
        ("twice(n, x, y);", "crashed", "twice is a kernel, and was called without <<< >>>"),
        ('throw std::runtime_error("out of luck");', "crashed", "out of luck"),
        ("cublasHandle_t handle; cublasCreate(&handle);", "skipped", "uses cublasHandle_t, which the CPU device"),
        ("cudaGraph_t graph; cudaGraphCreate(&graph, 0);", "skipped", "uses cudaGraph_t"),
        ("parent<<<1, 1>>>(n, x, y);", "skipped", "launches from within a kernel"),
    ]  # fmt: skip
    source = f"{KERNEL}{before}\nvoid solve(int n, const float* x, float* y, int mode) {{ {switch(cases)} }}"
    assert_outcomes(cpu, doubling(LAUNCHER | {"setup": "prepare", "link": ["cublas"]}, cuda=source, **MODES), cases)


def test_a_launcher_that_exits_costs_one_row():
    body = f'if (mode) printf("no such mode\\n"), exit(3); {GO}'
    kernel = doubling(
        LAUNCHER, cuda=f"{KERNEL}void solve(int n, const float* x, float* y, int mode) {{ {body} }}", **MODES
    )
    assert command(f"kernel={kernel} device=cpu -m mode=1,0 {OFFLINE}")[0] == 1
    assert list(results().status) == ["crashed", "ok"] and "no such mode" in results().reason[0]


def kernel_of(cases, before=""):
    """Each case may change `v`, which is x[i], before it is doubled."""
    source = f"""{before}
        __global__ void twice(int n, const float* x, float* y, int mode) {{
          extern __shared__ float dynamic[];
          __shared__ float fixed[256];
          const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
          float v = x[i];
          {switch(cases)}
          y[i] = 2 * v;
        }}"""
    return doubling(LAUNCH | {"args": LAUNCHER["args"], "shared": 1024}, cuda=source, **MODES)


def test_misused_shared_memory_and_barriers(cpu):
    cases = [
        ("dynamic[t] = fixed[t] = v; __syncthreads(); v = (dynamic[t] + fixed[t]) / 2;", "ok", ""),
        ("dynamic[t + 1] = v;", "wrong", "4 bytes past the end of dynamic shared memory, which has 1024 bytes"),
        ("fixed[t + 2] = v;", "wrong", "8 bytes past the end of __shared__ fixed"),
        ("fixed[t - 1] += 1;", "wrong", "before the start of __shared__ fixed"),
        ("fixed[t] = 0; __syncthreads(); v += fixed[t + 1];", "wrong", "nan"),
        ("if (!blockIdx.x) fixed[t] = 0; v += fixed[t];", "wrong", "nan"),
        ("if (t % 2) __syncthreads(); else __syncwarp();", "crashed", "deadlock"),
    ]
    assert_outcomes(cpu, kernel_of(cases), cases)


def test_what_a_kernel_cannot_do_here_is_a_skip_once_it_is_reached(cpu):
    before = """#include <cooperative_groups.h>
        #include <cuda/std/barrier>
        #include <mma.h>
        using namespace nvcuda;
        namespace cuda { __device__ float own(float v) { return v; } }
        __device__ volatile int ready[2];
        __device__ int flag;"""
    cases = [
        ("int a = 0, cuMemOwn = 0; v = cuda::own(v) + a + cuMemOwn;", "ok", ""),
        ("if (t == 64) ready[blockIdx.x] = 1; while (!ready[blockIdx.x]) __threadfence();", "ok", ""),
        ('asm volatile("" ::: "memory");', "ok", ""),
        ('if (n) asm volatile("mov.f32 %0, %1;"\n : "=f"(v) : "f"(v));', "skipped", "uses PTX"),
        ("wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;", "skipped", "uses wmma::fragment"),
        ("v = tex1Dfetch<float>(0, i);", "skipped", "uses tex1Dfetch"),
        ("cuda::std::barrier<> all(256);", "skipped", "uses cuda::std::barrier"),
        ("v = __fadd_rz(v, 0);", "skipped", "uses __fadd_rz"),
        ("cooperative_groups::this_grid().sync();", "skipped", "synchronises the grid"),
        ("if (blockIdx.x) flag = 1; else if (!t) while (!atomicAdd(&flag, 0));", "skipped", "waits for another block"),
    ]
    assert_outcomes(cpu, kernel_of(cases, before), cases)


@pytest.mark.parametrize(
    ("text", "mistake", "status", "words"),
    [
        ("float* y)", "float* y, cudaTextureObject_t)", "skipped", "uses cudaTextureObject_t"),
        ("2 * x[i];", "2 * x[i]; __syncthread();", "compile_error", "k.cu:4:"),
        ("  const", "  __shared__ int s = 0; const", "compile_error", "cannot have an initializer"),
        ("cublas_v2.h", "cublas_v3.h", "compile_error", "cublas_v3.h"),
    ],
)
def test_a_mistake_is_told_from_a_limit(cpu, text, mistake, status, words):
    outcome = cpu.one(f"kernel={doubling(cuda=f'#include <cublas_v2.h>{chr(10)}{KERNEL}'.replace(text, mistake))}")
    assert outcome.status == status and words in outcome.reason, outcome


def test_intrinsics_give_the_same_on_either_device(lab):
    before = """#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cooperative_groups/scan.h>
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        namespace cg = cooperative_groups;"""
    truths = [
        "sizeof(float3) == 12 && make_float3(1, 2, 3).z == 3 && alignof(half2) == 4",
        "__high2float(__hfma2(__floats2half2_rn(1, 2), __float2half2_rn(3), __floats2half2_rn(4, 5))) == 11",
        "__bfloat1622float2(__floats2bfloat162_rn(257, 259) * __float2bfloat162_rn(2)).y == 520",
        "__low2float(__shfl_xor_sync(~0u, __float2half2_rn(t), 1)) == (t ^ 1)",
        "cg::reduce(cg::tiled_partition<8>(cg::this_thread_block()), t, cg::greater<int>()) == (t | 7)",
        "cg::exclusive_scan(cg::tiled_partition<16>(cg::this_thread_block()), 1) == t % 16",
        "cg::tiled_partition<4>(cg::this_thread_block()).shfl_down(t, 1) == min(t + 1, t | 3)",
        "cg::tiled_partition<32>(cg::this_thread_block()).meta_group_rank() == t / 32",
        "__syncthreads_count(t % 4 == 0) == 64 && !__syncthreads_and(t) && __syncthreads_or(t == 9)",
        "[] { half h = 1; h++, ++h; assert(INT_MAX); return float(+h); }() == 3",
        "__match_any_sync(~0u, t % 2) == 0x55555555u << t % 2",
        "__float2int_rn(2.5f) == 2 && __float2int_rz(1e20f * n) == 0x7fffffff && __float2uint_rd(-1.f * n) == 0",
        "__byte_perm(0x33221100, 0x77665544, 0x5140) == 0x55114400 && __brev(n) == 1 << 22",
        "__dp4a(0x01ff0203, 0x02020202, n) == n + 10 && __umulhi(1u << 31, n) == n / 2",
    ]
    cases = [(f"if (!({truth})) v = -1;", "ok", "") for truth in truths]
    assert_outcomes(lab, kernel_of(cases, before), cases)


@pytest.mark.parametrize(("name", "dtype"), [("fp16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_every_16_bit_float_converts_as_in_numpy(name, dtype):
    source = """template <class T> __global__ void twice(int n, const T* x, T* y) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      y[i] = float(x[i]) * 1.7f;
    }"""
    kernel = doubling(LAUNCH | {"template": "T"}, cuda=source, dtypes=[name])
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float32) * np.float32(1.7)).astype(dtype)
        y = pipeline.load_kernel(kernel, device="cpu")(x)
        np.testing.assert_array_equal(y.astype(np.float32), expected.astype(np.float32))


def test_a_mask_on_a_floats_bits_is_not_optimised_away(cpu):
    """g++ 12 drops this one unless the casts hide the float from it."""
    source = """__device__ __attribute__((noipa)) float exceeds(float x, int coarse) {
      const auto key = [=](float v) { return coarse == 1 ? __uint_as_float(__float_as_uint(v) & 0xffff0000) : v; };
      return key(x) > key(1.2345f);
    }"""
    cpu.passes(f"kernel={doubling(cuda=source + KERNEL.replace('x[i]', 'x[i] + exceeds(1.2346f, n > 0)'))}")


def test_a_toolkit_on_the_search_path_stays_hidden(cpu):
    write("toolkit/cublas_v2.h", "only nvcc can compile this")
    write("include/common.h", "#include <cublas_v2.h>\n")
    step = LAUNCH | {"flags": ["-Iinclude", "-Itoolkit"]}
    cpu.passes("kernel=" + doubling(step, cuda=f"#include <common.h>\n{KERNEL}"))


def test_a_shuffle_from_an_absent_lane_adds_nothing(cpu):
    body = "v = __shfl_sync(~0u, v, t % 32); if (t == 0) v += __shfl_down_sync(1, v, 1);"
    cases = [(body, "ok", "")]
    assert_outcomes(cpu, kernel_of(cases), cases)
