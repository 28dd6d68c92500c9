# 200 configurations, all valid.
op: gemm
dtypes: [fp32]
params:
  block_size_x: {default: 16, values: [16, 32]}
  block_size_y: {default: 8, values: [1, 2, 4, 8, 16]}
  thread_m: {default: 2, values: [2, 4]}
  thread_n: {default: 2, values: [2, 4]}
  tile_k: {default: 8, values: [2, 4, 8, 16, 32]}
require:
  - m % (block_size_y * thread_m) == 0 and n % (block_size_x * thread_n) == 0 and k % tile_k == 0
steps:
  - launch: gemm.cu:gemm
    defines:
      {block_size_x: block_size_x, block_size_y: block_size_y, thread_m: thread_m, thread_n: thread_n, tile_k: tile_k}
    grid: n // (block_size_x * thread_n), m // (block_size_y * thread_m)
    block: block_size_x, block_size_y
    args: a, b, c, int32(n), int32(k)
