# @package _global_
# The rungs that suit each row length, and PyTorch, side by side with a copy of the same bytes.
baseline: device_copy
cpu_size: 16x1024
hydra:
  sweeper:
    params:
      dtype: fp32,bf16
grids:
  - {kernel: [warp_softmax, torch_softmax], size: [524288x128, 65536x1024]}
  - {kernel: [cluster_softmax, torch_softmax], size: [4096x16384, 2048x50257, 1024x131072, 512x262144]}
  - {kernel: block_softmax, size: [4096x16384, 2048x50257]}
  - {kernel: online_softmax, size: 1024x131072}
