op: gemm
dtypes: [bf16, fp16]
arch: sm_80
params:
  tile_m: {values: [16, 32, 64, 128, 256]}
  tile_n: {values: [32, 64, 128, 256]}
  tile_k: {values: [32, 64]}
  warp_m: {values: [16, 32, 64]}
  warp_n: {values: [32, 64]}
  stages: {values: [2, 3, 4, 5]}
  groups: {values: [1, 2, 4, 8]}
  split: {values: [1, 2, 4, 8, 16, 32]}
derive: gemm/default_tilings.py:mma_gemm
let:
  width: gcd(m * n, 4)
  adds_to_c: accumulate and split == 1     # otherwise add_partials does
workspace:
  partials: fp32[split, m, n] if split > 1 else None
steps:
  - launch: gemm/mma.cu:mma_gemm
    template: >-
      T, tile_m, tile_n, tile_k, stages, a_vector, b_vector, layout == 'nt', adds_to_c,
      warp_m, warp_n, groups, split > 1
    grid: cdiv(m, tile_m) * cdiv(n, tile_n), split
    block: group_threads, groups
    shared: shared_bytes
    args: a, b, partials or c, int64(m), int64(n), int64(k)
  - launch: gemm/partials.cu:add_partials
    when: partials
    dependent: true
    template: T, fp32, width, accumulate
    grid: cdiv(m * n // width, 128)
    block: 128
    args: partials, c, int64(m * n), int32(split)
