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
      1x8704x17024, 1x13824x3136, 2x6208x4288, 3x3328x832, 3x14720x3648,
      4x10816x2176, 5x1216x15936, 10x13248x17856, 11x8256x3904, 15x7936x19968,
      18x3584x11584, 19x3648x3456, 73x10432x4352, 86x6144x16576, 143x9344x6272,
      149x15744x6336, 165x5504x6784, 194x16640x11200, 298x19072x6080, 886x10816x19520,
      1021x9024x6784, 1100x3520x6144, 1101x15488x4608, 1240x4736x4992, 1500x19328x19392,
      1629x19840x1152, 1902x6528x7808, 2306x16768x14272, 2810x17856x832, 3631x19136x9920,
    ]
