op:
  name: saxpy
  sizes: {n: 16777216}
  scalars: {alpha: 2.5}
  inputs: {x: "T[n]", y: "T[n]"}
  outputs: {y: "T[n]"}
  reference: saxpy.py:saxpy
  flops: 2 * n
dtypes: [fp32]
params:
  block: {default: 256, values: [128, 256, 512]}
require:
  - block % 32 == 0
steps:
  - launch: saxpy.cu:saxpy
    grid: cdiv(n, block)
    block: block
    args: int32(n), fp32(alpha), x, y
