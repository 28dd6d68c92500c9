op: gemm
dtypes: [fp64]
arch: sm_80
params:
  tile_m: {values: [16, 32, 64, 128]}
  tile_n: {values: [16, 32, 64, 128]}
  tile_k: {values: [16, 32]}
  warp_m: {values: [16, 32, 64]}
  warp_n: {values: [16, 32]}
  stages: {values: [2, 3, 4]}
  groups: {values: [1, 2, 4, 8]}
  split: {values: [1, 2, 4, 8, 16, 32]}
derive: gemm/default_tilings.py:dmma_gemm
let:
  width: gcd(m * n, 2)
  adds_to_c: accumulate and split == 1     # otherwise add_partials does
workspace:
  partials: fp64[split, m, n] if split > 1 else None
steps:
  - launch: gemm/dmma.cu:dmma_gemm
    template: >-
      tile_m, tile_n, tile_k, warp_m, stages, a_vector, b_vector, layout == 'nt', adds_to_c,
      warp_n, groups, split > 1
    grid: cdiv(m, tile_m) * cdiv(n, tile_n), split
    block: group_threads, groups
    shared: shared_bytes
    args: a, b, partials or c, int64(m), int64(n), int64(k)
  - launch: gemm/partials.cu:add_partials
    when: partials
    dependent: true
    template: T, fp64, width, accumulate
    grid: cdiv(m * n // width, 128)
    block: 128
    args: partials, c, int64(m * n), int32(split)
