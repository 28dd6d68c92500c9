op: gemm
dtypes: [bf16, fp16, tf32, int8, fp8]
arch: sm_90a
params:
  tile_m: {values: [64, 128]}
  tile_n: {values: [64, 128, 192, 256]}
  split: {values: [1, 2, 4, 8]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {default: "min((max_shared - 256 * tile_m - 256) // stage_bytes, 8 if depth > 32 else 6)", values: [4, 6, 8]}
defaults: gemm/hopper/rule.py:choose
let:
  step: 128 // sizeof(T)     # the k of one stage
  depth: cdiv(k, step)
  # TMA needs rows of a multiple of 16 bytes, and only 16-bit types take a row-major B. Anything else is packed first.
  b_row_major: layout == 'nn' and sizeof(T) == 2
  transposes: layout == 'nn' and not b_row_major
  b_rows: k if b_row_major else n
  b_cols: n if b_row_major else k
  packs_a: a_vector * sizeof(T) < 16
  packs_b: b_vector * sizeof(T) < 16 or transposes
  a_pitch: align(k, step if k > step else step // 4)
  b_pitch: align(b_cols, step if b_cols > step else step // 4)
  b_box: tile_n // cluster_m if not b_row_major else 64 if tile_n // 64 % cluster_m == 0 else 64 // cluster_m
  b_run: (32 if transposes else 16) // sizeof(T)
  packed_bytes: (packs_a * m * a_pitch + packs_b * b_rows * b_pitch) * sizeof(T)
  thin: packed_bytes > 2 * ((m + n) * k * sizeof(T) + m * n * sizeof(Out))     # then the naive kernel takes over
  # For the rule.
  work: 1
  promotes: T == fp8
  on_lines: (packs_a or k % step == 0) and (packs_b or b_cols % step == 0)     # rows start on 128-byte lines
  # For the launch: the fewest blocks that need no extra wave.
  stage_bytes: 128 * (tile_m + tile_n)
  cluster: split * cluster_m * cluster_n
  groups: cdiv(m, tile_m * cluster_m) * cdiv(n, tile_n * cluster_n)
  waves: 1 if split > 1 else cdiv(groups, sms // cluster)
  by_tma: n * sizeof(Out) % 16 == 0
require:
  - tile_m in (64, 128) and tile_n in (64, 128, 192, 256) and split in (1, 2, 4, 8) and split <= depth
  - (cluster_m, cluster_n) == (1, 1) or (split == 1 and (cluster_m, cluster_n) in ((2, 1), (1, 2)))
  - 2 <= stages <= 16 and stages * stage_bytes >= 4 * tile_m * tile_n
  - max(m, n, 4 * k) < 2**31 - 1024
workspace:
  a_packed: T[m, a_pitch] if packs_a and not thin else None
  b_packed: T[b_rows, b_pitch] if packs_b and not thin else None
tensor_maps:
  a_map: {of: None if thin else a_packed or a, box: "tile_m // cluster_n, step", swizzle: 128}
  b_map: {of: None if thin else b_packed or b, box: "b_box, step", swizzle: 128}
  c_map: {of: c if by_tma else None, box: "16, 128 // sizeof(Out)", swizzle: 128}
steps:
  - launch: gemm/hopper/pack.cu:pack
    when: a_packed
    template: T, step // 8, false
    grid: cdiv(m * a_pitch // (step // 8), 256)
    block: 256
    args: a, a_packed, int64(m), int64(k), int64(a_pitch)
  - launch: gemm/hopper/pack.cu:pack
    when: b_packed
    template: T, b_run, transposes
    grid: cdiv(align(b_rows, 128) * b_pitch // b_run, 256)
    block: 256
    args: b, b_packed, int64(b_rows), int64(b_cols), int64(b_pitch)
  - launch: gemm/wgmma.cu:wgmma_gemm
    when: not thin
    template: T, Out, b_row_major, by_tma, tile_m, tile_n, stages, cluster_m, cluster_n, split
    grid: cluster * cdiv(groups, waves)
    block: 2 * tile_m + 128
    shared: stages * (stage_bytes + 16) + 256 * tile_m
    args: a_map, b_map, c_map or a_map, c, int32(m), int32(n), int32(k)
  - launch: gemm/naive.cu:naive_gemm
    when: thin
    template: T, Out, layout == 'nt', false
    grid: cdiv(m, 16) * cdiv(n, 16)
    block: 16, 16
    args: a, b, c, int64(m), int64(n), int64(k)
