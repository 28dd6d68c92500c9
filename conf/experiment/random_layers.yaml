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
      1x13440x4160, 2x19328x18176, 3x9664x14528, 3x12288x17856, 7x4224x19648,
      8x5504x2432, 9x16832x17344, 13x13888x1792, 18x13440x3264, 19x1408x2176,
      20x12416x18368, 31x18368x15744, 33x3648x4544, 34x2880x16512, 67x6464x16704,
      74x13184x11392, 82x13696x5952, 163x6336x10496, 213x17024x19584, 302x7552x4544,
      376x11008x19776, 496x17024x2368, 542x16384x19456, 713x18944x896, 794x10560x10752,
      883x15168x6208, 953x11136x15680, 2016x10944x16704, 3309x17856x5888, 3826x4736x1024,
    ]
