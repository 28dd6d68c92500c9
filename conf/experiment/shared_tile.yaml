# @package _global_
# The textbook shared-memory product, at any size.
kernel: tiled_gemm
tile: 16
dtype: fp64
size: 1024
cpu_size: 128
inputs:
  a: uniform(0, 100)
  b: uniform(0, 100)
