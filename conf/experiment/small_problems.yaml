# @package _global_
# Small, thin and odd problems under the `auto` kernels, each side by side with its peer.
defaults:
  - override /timing: quick
timing: {precision: 0.005}
kernel: auto_gemm
baseline: cublas_gemm
cpu_size: 48
grids:
  - {dtype: fp32, size: [256, 512, 1024, 64x4096x4096, 256x256x16384]}
  - {dtype: fp64, size: [256, 512, 64x4096x4096, 256x256x16384]}
  - {dtype: bf16, layout: nt, size: [256, 512, 1024, 2048]}
  - {kernel: auto_softmax, dtype: bf16, size: [1000000x10, 200003x333, 4096x4097], baseline: device_copy}
