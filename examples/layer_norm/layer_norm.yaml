# Two outputs of different types, a scalar, and a local header.
op:
  name: layer_norm
  sizes: {rows: 4096, cols: 4096}
  scalars: {eps: 1.0e-5}
  inputs: {x: "T[rows, cols]", gain: "fp32[cols]", bias: "fp32[cols]"}
  outputs: {y: "T[rows, cols]", rstd: "fp32[rows]"}
  reference: layer_norm.py:layer_norm
dtypes: [fp32, fp16, bf16]
params:
  block: {default: 256, values: [64, 128, 256, 512, 1024]}
require:
  - block % 32 == 0
steps:
  - launch: layer_norm.cu:layer_norm
    template: T
    grid: rows
    block: block
    args: x, gain, bias, y, rstd, int32(cols), fp32(eps)
