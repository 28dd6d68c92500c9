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
      1x2240x19968, 1x5760x14720, 2x4288x5440, 2x7296x9280, 6x12736x13184,
      11x7040x13568, 12x3520x6976, 12x10368x15424, 22x5760x2560, 26x18304x10944,
      35x19648x15744, 36x13888x12352, 50x4480x16000, 54x5952x3904, 54x8384x3648,
      107x8640x8640, 164x19136x4608, 243x11008x19136, 293x5184x16960, 327x17920x6528,
      333x16512x6528, 406x13696x5056, 450x1408x3008, 463x15680x19648, 784x17920x12224,
      995x17408x13760, 1174x13696x8512, 1402x3648x6208, 1491x8320x2752, 1664x13824x12288,
    ]
