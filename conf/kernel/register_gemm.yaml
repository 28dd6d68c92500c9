op: gemm
dtypes: [fp32, fp64, int32]
params:
  tile_m: {default: 128 if large else 64, values: [64, 128, 256]}
  tile_n: {default: 1024 // sizeof(T) if large else 64, values: [64, 128, 256]}
  tile_k: {default: 8, values: [8, 16]}
  thread_n: {default: 16 if large and sizeof(T) == 4 else 8, values: [8, 16]}
  stages: {default: 3, values: [2, 3, 4]}
let:
  # Transposing B as well leaves fp64 too few registers for the large tile.
  large: cdiv(m, 128) * cdiv(n * sizeof(T), 1024) >= sms * 0.9 and (T != fp64 or layout == 'nn')
  threads: tile_m * tile_n // (8 * thread_n)
require:
  - tile_m in (64, 128, 256) and tile_n in (64, 128, 256) and tile_k in (8, 16) and thread_n in (8, 16)
  - tile_n >= 8 * thread_n and stages >= 2
  - thread_n * sizeof(T) <= 64 and threads <= 256     # or the sums would not fit in registers
steps:
  - launch: gemm/register.cu:register_gemm
    template: T, tile_m, tile_n, tile_k, thread_n, stages, b_vector, layout == 'nt', accumulate
    grid: cdiv(m, tile_m) * cdiv(n, tile_n)
    block: threads
    shared: stages * tile_k * ((tile_m + tile_n) * sizeof(T) + 32)
    args: a, b, c, int64(m), int64(n), int64(k)
