# @package _global_
# Rows of 64 KiB, each held in one block's shared memory. Under a profiler, add warmup=1 iterations=1.
dtype: fp32
size: 4096x16384
cpu_size: 8x2048
inputs: {x: normal}
warmup: 25
iterations: 1000
figures: softmax/reference.py:relative_l2
grids:
  - {kernel: block_softmax, block: 128}
  - {kernel: cluster_softmax}
