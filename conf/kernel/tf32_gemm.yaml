op: gemm
dtypes: [fp32, tf32]
arch: sm_80
peak: tf32, 3 if T == fp32 else 1
params:
  tile_m: {values: [16, 32, 64, 128]}
  tile_n: {values: [32, 64, 128]}
  warp_m: {values: [16, 32, 64]}
  stages: {values: [2, 3, 4]}
  groups: {values: [1, 2, 4, 8]}
  split: {values: [1, 2, 4, 8, 16, 32]}
choose: gemm/default_tilings.py:plain_if_shallow
derive: gemm/default_tilings.py:tf32_gemm
let:
  width: gcd(m * n, 4)
  adds_to_c: accumulate and split == 1     # otherwise add_partials does
workspace:
  partials: fp32[split, m, n] if split > 1 else None
steps:
  - launch: gemm/tf32.cu:tf32_gemm
    template: >-
      T == fp32, tile_m, tile_n, 32, stages, a_vector, b_vector, layout == 'nt', adds_to_c,
      warp_m, groups, split > 1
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
