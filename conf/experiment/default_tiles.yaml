# @package _global_
# wgmma_gemm's default tiles against a coarse grid of others, on shapes that its rule was not fitted to.
# In each table the default is the trial that was run first.
kernel: wgmma_gemm
warmup: 5
iterations: 21
hydra:
  sweeper:
    params:
      size: 48x5120x5120,640x640x12000,896x1792x2560,3328x1408x704,6000x384x3072,2816x3584x1536
grids:
  - {}
  - {tile_m: [64, 128], tile_n: [64, 128, 192, 256], split: [1, 2, 4, 8], cluster_m: 1, cluster_n: 1}
  - {tile_m: [64, 128], tile_n: [64, 128, 192, 256], cluster_m: 2}
  - {tile_m: [64, 128], tile_n: [64, 128, 192, 256], cluster_n: 2}
