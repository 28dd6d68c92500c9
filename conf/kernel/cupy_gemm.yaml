op: gemm
dtypes: [int32, fp32, fp64]
arch: sm_50
steps:
  - call: gemm/cupy_product.py:Matmul
    args: stream, a, b, c, layout
