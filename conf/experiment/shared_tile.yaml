# @package _global_
# The textbook shared-memory product, at any size.
tile: 16
dtype: fp64
size: 1024
cpu_size: 128
inputs:
  a: uniform(0, 100)
  b: uniform(0, 100)
hydra:
  sweeper:
    params:
      kernel: tiled_gemm,dmma_gemm
