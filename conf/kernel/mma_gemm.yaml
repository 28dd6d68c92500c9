op: gemm
dtypes: [bf16, fp16]
arch: sm_80
params:
  tile_m: {default: 128, values: [64, 128, 256]}
  tile_n: {default: "128 if cdiv(m, 128) * cdiv(n, 128) >= sms else 64", values: [64, 128, 256]}
  tile_k: {default: 64 if max_shared >= 220000 and a_vector == b_vector == 8 else 32, values: [32, 64]}
  stages: {default: 3, values: [2, 3, 4, 5]}
require:
  - tile_m in (64, 128, 256) and tile_n in (64, 128, 256) and tile_k in (32, 64) and stages >= 2
  - tile_m * tile_n <= 128 * 256     # or the sums would not fit in registers
steps:
  - launch: gemm/mma.cu:mma_gemm
    template: T, tile_m, tile_n, tile_k, stages, a_vector, b_vector, layout == 'nt', accumulate
    grid: cdiv(m, tile_m) * cdiv(n, tile_n)
    block: tile_m * tile_n // 128
    shared: stages * 2 * (tile_m + tile_n) * tile_k
    args: a, b, c, int64(m), int64(n), int64(k)
