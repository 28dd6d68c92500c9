# A Triton kernel. run() asks by name for the arrays, sizes and parameters that it needs.
op: softmax
dtypes: [fp32, fp16, bf16]
arch: sm_80
params:
  block: {default: 2048, values: [512, 1024, 2048, 4096]}
  warps: {default: 8, values: [2, 4, 8, 16]}
steps:
  - call: softmax.py:run
    arrays: torch
