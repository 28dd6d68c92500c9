# @package _global_
# The Parallel Research Kernels' DGEMM. `size` is the order; C accumulates over one untimed run and `iterations` more.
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
hydra:
  sweeper:
    params:
      kernel: tiled_gemm,dmma_gemm,modular_gemm
