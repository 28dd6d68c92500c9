op: gemm
dtypes: [fp32]
arch: sm_90a
peak: fp16, 3
params:
  tile_m: {values: [64, 128]}
  tile_n: {values: [64, 128, 192, 256]}
  split: {values: [1, 2, 4, 8]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {values: [4, 6, 8]}
choose: gemm/hopper/geometry.py:fallback
derive: gemm/hopper/geometry.py:split
let:
  pitch: align(k, 32)
  b_run: 32 if layout == 'nn' else 8
  use_naive: k < 32
workspace:
  a_halves: fp16[m, 2 * pitch]
  b_halves: fp16[n, 2 * pitch]
  peaks: uint32[m + n]
tensor_maps:
  a_map: {of: a_halves, box: "a_box, 64", swizzle: 128}
  b_map: {of: b_halves, box: "b_box, 64", swizzle: 128}
  c_map: {of: c if by_tma else None, box: "16, 128 // sizeof(Out)", swizzle: 128}
steps:
  - launch: common/clear.cu:clear
    grid: cdiv(m + n, 256)
    block: 256
    args: peaks, int64(m + n)
  - launch: gemm/split.cu:find_peaks
    template: 8, false
    grid: cdiv(align(m, 128) * pitch // 8, 256)
    block: 256
    args: a, peaks, int64(0), int64(m), int64(k), int64(pitch)
  - launch: gemm/split.cu:pack_halves
    template: 8, false
    grid: cdiv(align(m, 128) * pitch // 8, 256)
    block: 256
    args: a, a_halves, peaks, int64(0), int64(m), int64(k), int64(pitch)
  - launch: gemm/split.cu:find_peaks
    template: b_run, layout == 'nn'
    grid: cdiv(align(n, 128) * pitch // b_run, 256)
    block: 256
    args: b, peaks, int64(m), int64(n), int64(k), int64(pitch)
  - launch: gemm/split.cu:pack_halves
    template: b_run, layout == 'nn'
    grid: cdiv(align(n, 128) * pitch // b_run, 256)
    block: 256
    args: b, b_halves, peaks, int64(m), int64(n), int64(k), int64(pitch)
  - launch: gemm/split.cu:split_gemm
    template: by_tma, tile_m, tile_n, stages, cluster_m, cluster_n, split
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: a_map, b_map, c_map or a_map, c, peaks, int32(m), int32(n), int32(pitch)
