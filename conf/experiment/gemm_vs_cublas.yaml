# @package _global_
# wgmma_gemm with default parameters, side by side with cuBLAS.
kernel: wgmma_gemm
baseline: cublas_gemm
hydra:
  sweeper:
    params:
      size: 1024,2048,4096,8192,4096x14336x4096,128x8192x8192
grids:
  - {dtype: [bf16, fp16], layout: [nn, nt]}
  - {dtype: [tf32, int8, fp8], layout: nt}
  - {dtype: bf16, layout: [nn, nt], size: 4097x4095x4099}
