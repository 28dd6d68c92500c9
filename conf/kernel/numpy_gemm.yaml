op: gemm
dtypes: [fp32, fp64, int32, fp16, bf16]
arch: host
steps:
  - call: gemm/host.py:numpy_gemm
    args: a, b, c, layout, accumulate
