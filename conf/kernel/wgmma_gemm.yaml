op: gemm
dtypes: [bf16, fp16, tf32, int8, fp8]
arch: sm_90a
params:
  tile_m: {values: [64, 128, 192, 256]}
  tile_n: {values: [16, 32, 64, 96, 128, 160, 192, 224, 256]}
  split: {values: [1, 2, 4, 8]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {values: [4, 6, 8]}
  stream_k: {values: [false, true]}
  swap: {values: [false, true]}
choose: gemm/hopper_kernels.py:fallback
derive: gemm/hopper_kernels.py:wgmma
let:
  step: 128 // sizeof(T)     # the k of one stage
  # TMA needs rows of a multiple of 16 bytes, and only 16-bit types take a row-major B. Anything else is packed first.
  b_row_major: layout == 'nn' and sizeof(T) == 2
  transposes: layout == 'nn' and not b_row_major
  b_rows: k if b_row_major else n
  b_cols: n if b_row_major else k
  packs_a: a_vector * sizeof(T) < 16
  packs_b: b_vector * sizeof(T) < 16 or transposes
  a_pitch: align(k, step if k > step else step // 4)
  b_pitch: align(b_cols, step if b_cols > step else step // 4)
  b_run: (32 if transposes else 16) // sizeof(T)
  packed_bytes: (packs_a * m * a_pitch + packs_b * b_rows * b_pitch) * sizeof(T)
  is_thin: packed_bytes > 2 * ((m + n) * k * sizeof(T) + m * n * sizeof(Out))
  stand_in: None if not is_thin else 'mma_gemm' if sizeof(T) == 2 else 'tf32_gemm' if T == tf32 else 'naive_gemm'
  turns_c: swap and sizeof(Out) == 2
  rows_128b_aligned: (packs_a or k % step == 0) and (packs_b or b_cols % step == 0)
workspace:
  a_packed: T[m, a_pitch] if packs_a else None
  b_packed: T[b_rows, b_pitch] if packs_b else None
  partials: uint32[handover_words] if stream_k else None
tensor_maps:
  a_map: {of: a_packed or a, box: "a_box, step", swizzle: 128}
  b_map: {of: b_packed or b, box: "b_box, step", swizzle: 128}
  a_edge_map: {of: (a_packed or a) if trims else None, box: "a_edge_box, step", swizzle: 128}
  b_edge_map: {of: (b_packed or b) if trims else None, box: "b_edge_box, step", swizzle: 128}
  c_map:
    of: c if c_aligned else None
    box: (64, 16) if turns_c else (16, 128 // sizeof(Out))
    swizzle: 32 if turns_c else 128
steps:
  - launch: gemm/hopper/pack.cu:pack
    when: a_packed
    template: T, step // 8, false
    grid: cdiv(m * a_pitch // (step // 8), 256)
    block: 256
    args: a, a_packed, int64(m), int64(k), int64(a_pitch)
  - launch: gemm/hopper/pack.cu:pack
    when: b_packed
    dependent: packs_a
    template: T, b_run, transposes
    grid: cdiv(align(b_rows, 128) * b_pitch // b_run, 256)
    block: 256
    args: b, b_packed, int64(b_rows), int64(b_cols), int64(b_pitch)
  - launch: gemm/wgmma.cu:wgmma_gemm
    dependent: packs_a or packs_b
    template: >-
      T, Out, b_row_major, c_aligned, swap, accumulate, 0 if packs_a or packs_b else head_start,
      tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule, order, trims
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: >-
      a_map, b_map, c_map or a_map, c, partials, int32(m), int32(n), int32(k), a, b, int32(wave_m), int32(wave_n),
      a_edge_map, b_edge_map
