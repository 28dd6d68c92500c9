op: gemm
dtypes: [fp32]
arch: sm_90a
peak: tf32, 3
params:
  tile_m: {values: [32, 64]}
  tile_n: {values: [64, 128]}
  stages: {values: [3, 4]}
  groups: {values: [1, 2, 3, 4]}
  split: {values: [1, 2, 4, 8, 16, 32]}
choose: gemm/default_tilings.py:plain_if_shallow
derive: gemm/default_tilings.py:tf32_wgmma_gemm
let:
  width: gcd(m * n, 4)
  adds_to_c: accumulate and split == 1     # otherwise add_partials does
workspace:
  partials: fp32[split, m, n] if split > 1 else None
steps:
  - launch: gemm/tf32_wgmma.cu:tf32_wgmma_gemm
    template: >-
      tile_m, tile_n, stages, a_vector, b_vector, layout == 'nt', adds_to_c,
      groups, split > 1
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
