op: gemm
dtypes: [fp64]
arch: sm_80
params:
  tile_m: {default: 128 if large else 64, values: [64, 128]}
  tile_n: {default: 64, values: [64, 128]}
  tile_k: {default: 16, values: [16, 32]}
  warp_m: {default: 64 if large else 32, values: [32, 64]}
  stages: {default: "clamp(min(max_shared, 113000) // stage_bytes, 2, 4)", values: [2, 3, 4]}
let:
  large: cdiv(m, 128) * cdiv(n, 64) >= 2 * sms
  stage_bytes: 8 * (tile_m + tile_n) * tile_k
require:
  - tile_m in (64, 128) and tile_n in (64, 128) and tile_k in (16, 32) and warp_m in (32, 64) and stages >= 2
  - tile_m * tile_n <= 256 * warp_m     # or the sums would not fit in registers
steps:
  - launch: gemm/dmma.cu:dmma_gemm
    template: tile_m, tile_n, tile_k, warp_m, stages, a_vector, b_vector, layout == 'nt', accumulate
    grid: cdiv(m, tile_m) * cdiv(n, tile_n)
    block: tile_m * tile_n // warp_m
    shared: stages * stage_bytes
    args: a, b, c, int64(m), int64(n), int64(k)
