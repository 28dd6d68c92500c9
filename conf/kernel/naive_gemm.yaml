op: gemm
dtypes: [fp32, fp64, int32, fp16, bf16, tf32, int8, fp8]
params:
  tile: {default: 16, values: [8, 16, 32]}
require:
  - T != fp8 or capability > 0     # the CPU device has no fp8
steps:
  - launch: gemm/naive.cu:naive_gemm
    template: T, Out, layout == 'nt', accumulate
    grid: cdiv(m, tile) * cdiv(n, tile)     # one dimension, because the second ends at 65,535
    block: tile, tile
    args: a, b, c, int64(m), int64(n), int64(k)
