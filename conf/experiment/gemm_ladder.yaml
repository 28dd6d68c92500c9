# @package _global_
# What each idea gains, from one thread per element to Hopper's tensor cores.
dtype: bf16
size: 4096
cpu_size: 128
baseline: cublas_gemm
hydra:
  sweeper:
    params:
      kernel: naive_gemm,tiled_gemm,mma_gemm,wgmma_gemm
