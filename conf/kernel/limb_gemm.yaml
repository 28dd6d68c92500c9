op: gemm
dtypes: [int32]
arch: sm_90a
peak: int8, 1
params:
  tile_m: {values: [64, 128]}
  tile_n: {values: [16, 32, 64, 96, 128, 160, 192, 224, 256]}
  split: {values: [1, 2, 4, 8]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {values: [4, 6, 8]}
  stream_k: {values: [false, true]}
choose: gemm/hopper_kernels.py:fallback
derive: gemm/hopper_kernels.py:limb
let:
  pitch: align(k, 128)
  b_run: 32 if layout == 'nn' else 8
  stand_in: ('register_gemm' if k < 48 else None)
workspace:
  a_limbs: int8[m, 4 * pitch]
  b_limbs: int8[n, 4 * pitch]
  used: uint32[2]
  partials: uint32[handover_words] if stream_k else None
tensor_maps:
  a_map: {of: a_limbs, box: "a_box, 128", swizzle: 128}
  b_map: {of: b_limbs, box: "b_box, 128", swizzle: 128}
  a_edge_map: {of: a_limbs if trims else None, box: "a_edge_box, 128", swizzle: 128}
  b_edge_map: {of: b_limbs if trims else None, box: "b_edge_box, 128", swizzle: 128}
  c_map: {of: c if c_aligned else None, box: "16, 128 // sizeof(Out)", swizzle: 128}
steps:
  - launch: common/clear.cu:clear
    grid: 1
    block: 32
    args: used, int64(2)
  - launch: gemm/limb.cu:pack_limbs
    dependent: true
    template: 8, false
    grid: cdiv(align(m, 128) * pitch // 8, 256)
    block: 256
    args: a, a_limbs, used, int32(0), int64(m), int64(k), int64(pitch)
  - launch: gemm/limb.cu:pack_limbs
    dependent: true
    template: b_run, layout == 'nn'
    grid: cdiv(align(n, 128) * pitch // b_run, 256)
    block: 256
    args: b, b_limbs, used, int32(1), int64(n), int64(k), int64(pitch)
  - launch: gemm/limb.cu:limb_gemm
    dependent: true
    template: c_aligned, accumulate, tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule, order, trims
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: a_map, b_map, c_map or a_map, c, partials, used, int32(m), int32(n), int32(pitch), a_edge_map, b_edge_map
