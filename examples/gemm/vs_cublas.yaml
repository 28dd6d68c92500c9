# An experiment: gemm.yaml on each shape of layers.csv, side by side with cuBLAS.
baseline: cublas_gemm
cpu_size: 96
grids:
  - {kernel: gemm.yaml, size: layers.csv}
