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
      1x14592x9664, 2x19648x11712, 3x3648x11520, 3x17536x13568, 4x20096x2816,
      6x6400x8448, 9x18304x17344, 10x9088x5056, 13x6144x13248, 18x16320x13824,
      20x2112x4160, 24x3520x9856, 28x4096x14912, 37x10048x6400, 62x10560x17984,
      66x12864x3712, 78x17344x18304, 81x7616x11392, 86x6272x11456, 98x14976x18560,
      150x10048x1536, 197x12736x3584, 253x4864x5888, 732x16320x5632, 1115x14016x7808,
      1423x9920x20416, 1774x3584x18368, 2486x11136x10240, 2580x16832x16128, 2979x16064x1344,
    ]
