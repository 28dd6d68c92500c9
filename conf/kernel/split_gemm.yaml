op: gemm
dtypes: [fp32]
arch: sm_90a
peak: fp16, 3
params:
  tile_m: {values: [64, 128, 192, 256]}
  tile_n: {values: [16, 32, 64, 96, 128, 160, 192, 224, 256]}
  split: {values: [1, 2, 4, 8]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {values: [4, 6, 8]}
  stream_k: {values: [false, true]}
  guard: {default: true}
choose: gemm/hopper_kernels.py:split_or_stand_in
derive: gemm/hopper_kernels.py:split
let:
  pitch: align(k, 32)
  groups: cdiv(m, 128) + cdiv(n, 128)     # of rows of A and columns of B
  turns: cdiv(k, 64)
  parts: min(turns, max(8, 1024 // groups))
  cells: cdiv(m, 64) * cdiv(n, 64)
  ledger_words: 2 * (m + n + guard * 65 * cells)
workspace:
  a_halves: fp16[m, 2 * pitch]
  b_halves: fp16[n, 2 * pitch]
  peaks: uint32[m + n, parts]
  ledger: uint32[ledger_words]
  partials: uint32[handover_words] if stream_k else None
tensor_maps:
  a_map: {of: a_halves, box: "a_box, 64", swizzle: 128}
  b_map: {of: b_halves, box: "b_box, 64", swizzle: 128}
  a_edge_map: {of: a_halves if trims else None, box: "a_edge_box, 64", swizzle: 128}
  b_edge_map: {of: b_halves if trims else None, box: "b_edge_box, 64", swizzle: 128}
  c_map: {of: c if c_aligned else None, box: "16, 32", swizzle: 128}
steps:
  - launch: gemm/split/halves.cu:find_peaks
    template: layout == 'nn'
    grid: groups * parts
    block: 256
    args: a, b, peaks, ledger, int64(ledger_words), int32(m), int32(n), int32(k), int32(parts)
  - launch: gemm/split/halves.cu:pack_halves
    dependent: true
    template: layout == 'nn'
    grid: groups * turns
    block: 256
    args: a, b, a_halves, b_halves, peaks, ledger, int32(m), int32(n), int32(k), int32(parts)
  - launch: gemm/split/product.cu:split_gemm
    dependent: true
    template: c_aligned, accumulate, tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule, order, trims
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: >-
      a_map, b_map, c_map or a_map, c, partials, ledger, int32(m), int32(n), int32(k), int32(guard),
      a_edge_map, b_edge_map
  - launch: gemm/split/redo.cu:redo
    when: guard
    dependent: true
    template: layout == 'nn'
    grid: cells
    block: 256
    args: a, b, c, ledger, int32(m), int32(n), int32(k)
