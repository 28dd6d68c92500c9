# A GEMM behind a host function. The built-in operation brings the shapes, the reference and the error bound.
op: gemm
dtypes: [fp32]
params:
  tile: {default: 64, values: [32, 64, 128]}
  each: {default: 4, values: [2, 4, 8]}
require:
  - tile % each == 0
  - tile // each <= 32
steps:
  - launcher: gemm.cu:solve
    template: tile, each
    args: a, b, c, int32(m), int32(n), int32(k), stream
