op: gemm
dtypes: [fp32, fp64, tf32, fp16, bf16, int8, fp8]
arch: sm_50
params:
  math: {default: native, values: [native, emulated]}
require:
  - math == 'native' or T in (fp32, fp64)
  - T != fp8 or layout == 'nt'
workspace:
  scratch: uint8[64 * 2**20]     # twice what NVIDIA recommends for Hopper
steps:
  - call: gemm/cublas.py:Matmul
    args: device, T, Out, a, b, c, scratch, layout, accumulate, math
