# @package _global_
# What shared memory gains, beside the same product on the host.
# To read A and B from the start of one stream of numbers: inputs.a=FILE.csv inputs.b=FILE.csv
dtype: fp64
size: 3000x1000x2000
cpu_size: 150x50x100
accumulate: true
inputs: {c: zeros}
figures: gemm/workloads.py:last_five
hydra:
  sweeper:
    params:
      kernel: naive_gemm,tiled_gemm,numpy_gemm,dmma_gemm
      tile: 16,32
