# @package _global_
# The 32- and 64-bit products with default parameters, each side by side with the best library that has one.
baseline: cublas_gemm
cpu_size: 128
grids:
  - kernel: limb_gemm
    size: 16384
    inputs.a: uniform(0, 100)
    inputs.b: uniform(0, 100)
    baseline: cupy_gemm
  - {kernel: limb_gemm, size: 8192, baseline: cupy_gemm}
  - {kernel: split_gemm, size: [4096, 8192]}
  - {kernel: register_gemm, size: 4096}
  - {kernel: dmma_gemm, size: [4096, 3000x1000x2000]}
  - kernel: modular_gemm
    size: [4096, 5000x3000x7000, 8192, 16384]
    energy: true
    timing.max_measure_s: 1
    timing.energy_s: 1
  - kernel: modular_gemm     # on values that make it give up
    size: 4096
    inputs.a: gemm/workloads.py:wide_range
    inputs.b: gemm/workloads.py:wide_range
    baseline: dmma_gemm
