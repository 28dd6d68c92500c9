# @package _global_
# Layers that wgmma_gemm's rule was not fitted to, each side by side with cuBLAS. They were drawn at random after the
# fit: M log-uniform from 1 to 4096, and N and K multiples of 64 from 768 to 20480. Draw new ones after a refit.
defaults:
  - override /timing: quick
timing: {precision: 0.005}
kernel: wgmma_gemm
baseline: cublas_gemm
dtype: bf16
layout: nt
cpu_size: 48
grids:
  - size: [
      1x6784x14208, 1x18816x9600, 2x18624x16768, 3x1024x20480, 6x9152x10176,
      8x13568x9280, 9x15360x11456, 17x18688x16064, 21x1088x14592, 24x2624x12032,
      28x11968x6784, 32x3136x13312, 39x13056x8960, 43x13184x4672, 61x14912x19392,
      71x7040x20288, 76x8576x10304, 80x15936x2752, 92x6720x5184, 116x5888x6464,
      123x5632x19520, 136x11008x7488, 206x3968x19136, 380x6400x11968, 428x17152x10176,
      1205x16064x15616, 1228x7296x8832, 1349x1664x3840, 1590x10752x18688, 2355x768x11840,
    ]
