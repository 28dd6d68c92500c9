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
choose: gemm/hopper_kernels.py:fallback
derive: gemm/hopper_kernels.py:modular
let:
  planes: 15     # one for each modulus, and the guard's
  steps: cdiv(k, 128)
  groups: cdiv(m, 32) + cdiv(n, 32)     # of rows of A and columns of B
  parts: min(cdiv(steps, 2), max(16, 4096 // groups))
  patches: cdiv(m, 16) * cdiv(n, 32)
  cells: cdiv(m, 128) * cdiv(n, 64)
  workspace_bytes: (m + n) * (planes * steps * 128 + 32 * parts + 16) + 14 * 512 * patches + 4 * cells + 16
  stand_in: ('dmma_gemm' if k < 16 or workspace_bytes > 2.5 * 8 * (m * k + k * n + m * n) else None)
workspace:
  measures: fp64[m + n, parts, 4]
  lines: uint32[m + n, 4]
  verdict: uint32[4]
  is_native: uint32[cells]
  a_planes: uint8[planes * steps * m, 128]
  b_planes: uint8[planes * steps * n, 128]
  residues: uint8[14, patches, 512]
tensor_maps:
  a_map: {of: a_planes, box: "a_box, 128", swizzle: 128}
  b_map: {of: b_planes, box: "b_box, 128", swizzle: 128}
steps:
  - launch: gemm/modular/survey.cu:survey
    template: layout == 'nt'
    grid: groups * parts
    block: 256
    args: a, b, measures, verdict, is_native, int32(m), int32(n), int32(k), int32(parts)
  - launch: gemm/modular/survey.cu:choose_scales
    dependent: true
    grid: cdiv(m + n, 32)
    block: 256
    args: measures, lines, verdict, int32(m), int32(n), int32(k), int32(parts)
  - launch: gemm/modular/convert.cu:convert
    dependent: true
    template: layout == 'nt'
    grid: groups * steps
    block: 256
    args: a, b, a_planes, b_planes, lines, verdict, int32(m), int32(n), int32(k)
  - launch: gemm/modular/products.cu:multiply_magnitudes
    dependent: true
    template: tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule
    grid: blocks
    block: threads
    shared: shared_bytes
    args: a_map, b_map, lines, verdict, is_native, int32(m), int32(n), int32(k)
  - launch: gemm/modular/products.cu:multiply_residues
    dependent: true
    template: k > 2**16, tile_m, tile_n, stages, cluster_m, cluster_n, split, schedule
    defines: {LAUNCH_THREADS: threads, LAUNCH_SHARED_BYTES: shared_bytes}
    grid: blocks
    block: threads
    shared: shared_bytes
    args: a_map, b_map, residues, verdict, int32(m), int32(n), int32(k)
  - launch: gemm/modular/rebuild.cu:rebuild
    dependent: true
    template: accumulate
    grid: cdiv(patches, 4)
    block: 128
    args: residues, c, lines, verdict, is_native, int32(m), int32(n)
  - launch: gemm/modular/native.cu:multiply_natively
    dependent: true
    template: a_vector, b_vector, layout == 'nt', accumulate
    grid: cells
    block: 128
    shared: 4 * 8 * (128 + 64) * 16     # four stages
    args: a, b, c, verdict, is_native, int32(m), int32(n), int32(k)
