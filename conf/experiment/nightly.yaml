# @package _global_
# Every fast kernel, beside its peer. With no GPU it fails: an emulated night would hide that.
device: cuda
baseline: cublas_gemm
cpu_size: 64
grids:
  - {kernel: wgmma_gemm, dtype: [bf16, fp16], layout: [nn, nt], size: [2048, 4096, 128x8192x8192]}
  - {kernel: wgmma_gemm, dtype: [tf32, int8, fp8], layout: nt, size: 4096}
  - {kernel: wgmma_gemm, dtype: bf16, layout: nt, size: [16x4096x4096, 320x7168x2048]}
  - {kernel: mma_gemm, dtype: bf16, size: 4096}
  - {kernel: [register_gemm, split_gemm], dtype: fp32, size: 4096}
  - {kernel: [dmma_gemm, modular_gemm], size: 4096}
  - {kernel: [tf32_gemm, tf32_wgmma_gemm], size: [1024, 64x4096x4096]}
  - {kernel: auto_gemm, dtype: [fp32, fp64, bf16], size: [256, 256x256x16384]}
  - {kernel: limb_gemm, size: 4096, baseline: null}
  - {kernel: [tiled_softmax, auto_softmax], dtype: bf16, size: 200003x333, baseline: device_copy}
  - {kernel: warp_softmax, dtype: [fp32, bf16], size: 65536x1024, baseline: device_copy}
  - {kernel: [block_softmax, cluster_softmax], dtype: [fp32, bf16], size: 4096x16384, baseline: device_copy}
  - {kernel: [cluster_softmax, online_softmax], size: 512x131072, baseline: device_copy}
