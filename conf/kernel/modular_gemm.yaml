op: gemm
dtypes: [fp64]
arch: sm_90a
peak: int8, 14
params:
  tile_m: {values: [64, 128]}
  tile_n: {values: [64, 128, 192, 256]}
  cluster_m: {values: [1, 2]}
  cluster_n: {values: [1, 2]}
  stages: {values: [4, 6, 8]}
  strassen: {values: [false, true]}
choose: gemm/modular_layout.py:stand_in
derive: gemm/modular_layout.py:derive
workspace:
  posts: uint32[m + n, parts, 4]
  lines: uint32[m + n, 4]
  verdict: uint32[5]
  is_native: uint32[cells]
  pool: uint8[pool_rows, 128]
tensor_maps:
  a_map: {of: pool, box: "a_box, 128", swizzle: 128}
  b_map: {of: pool, box: "b_box, 128", swizzle: 128}
steps:
  - launch: gemm/modular/convert.cu:reset
    grid: cdiv(max((m + n) * parts, cells), 512)
    block: 512
    args: posts, verdict, is_native, int64((m + n) * parts), int64(cells)
  - launch: gemm/modular/convert.cu:convert
    dependent: true
    template: tile_m, tile_n, strassen, layout == 'nt'
    grid: (cdiv(m, 32) + cdiv(n, 32)) * parts
    block: 256
    shared: 32 * 256 * 8     # two steps of 32 lines
    args: >-
      a, b, pool, posts, lines, verdict, int32(m), int32(n), int32(k),
      int32(parts), int32(3 * sms // 2), int32(planes_row)
  - launch: gemm/modular/products.cu:multiply_magnitudes
    dependent: true
    template: tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule
    grid: blocks
    block: threads
    shared: shared_bytes
    args: a_map, b_map, lines, verdict, is_native, int32(m), int32(n), int32(k)
  - launch: gemm/modular/products.cu:multiply_residues
    dependent: true
    template: strassen, layer_steps > 512, tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: >-
      a_map, b_map, pool, verdict, int32(m), int32(n), int32(k), int32(planes_row),
      int32(0), int32(early_moduli)
  - launch: gemm/modular/products.cu:multiply_residues
    when: early_moduli < 14
    dependent: true
    template: strassen, layer_steps > 512, tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: >-
      a_map, b_map, pool, verdict, int32(m), int32(n), int32(k), int32(planes_row),
      int32(early_moduli), int32(14 - early_moduli)
  - launch: gemm/modular/rebuild.cu:rebuild
    when: not strassen
    dependent: true
    template: accumulate
    grid: cdiv(patches, 4)
    block: 128
    args: pool, c, lines, verdict, is_native, int32(m), int32(n)
  - launch: gemm/modular/rebuild.cu:rebuild_quarters
    when: strassen
    dependent: true
    template: accumulate
    grid: patches
    block: 128
    args: pool, c, lines, verdict, is_native, int32(m), int32(n)
  - launch: gemm/modular/native.cu:multiply_natively
    dependent: true
    template: a_vector, b_vector, layout == 'nt', accumulate
    grid: min(cells, 2 * sms)
    block: 128
    shared: 4 * 8 * (128 + 64) * 16     # four stages
    args: a, b, c, verdict, is_native, int32(m), int32(n), int32(k)
