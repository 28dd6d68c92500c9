# @package _global_
# Power, temperature and utilisation around one long integer product: see the trial's nvml.csv.
tile: 32
dtype: int32
size: 16384
cpu_size: 128
inputs:
  a: uniform(0, 100)
  b: uniform(0, 100)
warmup: 0
iterations: 1
trace: {period_ms: 5, tail_s: 2}
hydra:
  sweeper:
    params:
      kernel: naive_gemm,limb_gemm
