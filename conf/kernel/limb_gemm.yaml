op: gemm
dtypes: [int32]
arch: sm_90a
peak: int8, 1
params:
  tile_m: {values: [64, 128]}
  tile_n: {values: [64, 128, 192, 256]}
  split: {values: [1, 2, 4, 8]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {default: "min((max_shared - 256 * tile_m - 256) // stage_bytes, 8 if depth > 32 else 6)", values: [4, 6, 8]}
defaults: gemm/hopper/rule.py:choose
let:
  pitch: align(k, 128)
  depth: pitch // 128
  b_run: 32 if layout == 'nn' else 8
  thin: k < 48     # padding would outgrow the operands, so the naive kernel takes over
  # For the rule.
  work: 1
  promotes: false
  on_lines: true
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
  a_limbs: None if thin else int8[m, 4 * pitch]
  b_limbs: None if thin else int8[n, 4 * pitch]
  used: uint32[2]
tensor_maps:
  a_map: {of: a_limbs, box: "tile_m // cluster_n, 128", swizzle: 128}
  b_map: {of: b_limbs, box: "tile_n // cluster_m, 128", swizzle: 128}
  c_map: {of: c if by_tma else None, box: "16, 128 // sizeof(Out)", swizzle: 128}
steps:
  - launch: common/clear.cu:clear
    when: not thin
    grid: 1
    block: 32
    args: used, int64(2)
  - launch: gemm/limb.cu:pack_limbs
    when: not thin
    template: 8, false
    grid: cdiv(align(m, 128) * pitch // 8, 256)
    block: 256
    args: a, a_limbs, used, int32(0), int64(m), int64(k), int64(pitch)
  - launch: gemm/limb.cu:pack_limbs
    when: not thin
    template: b_run, layout == 'nn'
    grid: cdiv(align(n, 128) * pitch // b_run, 256)
    block: 256
    args: b, b_limbs, used, int32(1), int64(n), int64(k), int64(pitch)
  - launch: gemm/limb.cu:limb_gemm
    when: not thin
    template: by_tma, tile_m, tile_n, stages, cluster_m, cluster_n, split
    grid: cluster * cdiv(groups, waves)
    block: 2 * tile_m + 128
    shared: stages * (stage_bytes + 16) + 256 * tile_m
    args: a_map, b_map, c_map or a_map, c, used, int32(m), int32(n), int32(pitch)
  - launch: gemm/naive.cu:naive_gemm
    when: thin
    template: T, Out, layout == 'nt', false
    grid: cdiv(m, 16) * cdiv(n, 16)
    block: 16, 16
    args: a, b, c, int64(m), int64(n), int64(k)
