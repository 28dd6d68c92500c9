# @package _global_
# The linear layers of language models, M tokens by an N x K matrix of weights, each side by side with cuBLAS.
defaults:
  - override /timing: quick
timing: {precision: 0.005}
kernel: wgmma_gemm
baseline: cublas_gemm
layout: nt
cpu_size: 48
grids:
  - dtype: [bf16, fp8]
    size: [
      1x6144x4096, 16x6144x4096, 128x6144x4096, 512x6144x4096, 2048x6144x4096,
      1x4096x4096, 16x4096x4096, 128x4096x4096, 512x4096x4096, 2048x4096x4096,
      1x28672x4096, 16x28672x4096, 128x28672x4096, 512x28672x4096, 2048x28672x4096,
      1x4096x14336, 16x4096x14336, 128x4096x14336, 512x4096x14336, 2048x4096x14336,
      1x2112x7168, 16x2112x7168, 128x2112x7168, 512x2112x7168, 2048x2112x7168,
      1x7168x2048, 16x7168x2048, 128x7168x2048, 512x7168x2048, 2048x7168x2048,
    ]
