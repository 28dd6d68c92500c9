# @package _global_
# The Parallel Research Kernels' DGEMM. `size` is the order; C accumulates over one untimed run and `iterations` more.
kernel: tiled_gemm
tile: 32
dtype: fp64
size: 4096
cpu_size: 96
accumulate: true
inputs:
  a: gemm/workloads.py:row_index
  b: gemm/workloads.py:row_index
  c: zeros
warmup: 1
iterations: 10
figures: gemm/workloads.py:prk_checksum
