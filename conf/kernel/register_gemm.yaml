op: gemm
dtypes: [fp32, fp64, int32]
params:
  tile_m: {values: [32, 64, 128, 256]}
  tile_n: {values: [32, 64, 128, 256]}
  tile_k: {values: [8, 16]}
  thread_n: {values: [4, 8, 16]}
  stages: {values: [2, 3, 4]}
  groups: {values: [1, 2, 4, 8]}
  split: {values: [1, 2, 4, 8, 16, 32]}
derive: gemm/default_tilings.py:register_gemm
let:
  width: gcd(m * n, 16 // sizeof(T))
  adds_to_c: accumulate and split == 1     # otherwise add_partials does
workspace:
  partials: T[split, m, n] if split > 1 else None
steps:
  - launch: gemm/register.cu:register_gemm
    template: >-
      T, tile_m, tile_n, tile_k, thread_n, stages, b_vector, layout == 'nt', adds_to_c,
      groups, split > 1
    grid: cdiv(m, tile_m) * cdiv(n, tile_n), split
    block: group_threads, groups
    shared: shared_bytes
    args: a, b, partials or c, int64(m), int64(n), int64(k)
  - launch: gemm/partials.cu:add_partials
    when: partials
    dependent: true
    template: T, T, width, accumulate
    grid: cdiv(m * n // width, 128)
    block: 128
    args: partials, c, int64(m * n), int32(split)
