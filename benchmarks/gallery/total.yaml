op:
  name: total
  sizes: {n: 16777216}
  inputs: {x: "T[n]"}
  outputs: {sum: "fp32[1]"}
  reference: references.py:total
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
initial: {sum: 0}
steps:
  - launch: sums.cu:total
    template: T
    grid: cdiv(n, 16384)
    block: 64
    args: x, sum, int32(n), int32(variant)
