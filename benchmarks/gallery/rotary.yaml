op:
  name: rotary
  sizes: {n: 4096, d: 64}
  inputs: {x: "T[n, d]"}
  outputs: {y: "T[n, d]"}
  reference: references.py:rotary
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: pointwise.cu:rotary
    template: T
    grid: n
    block: d // 2
    args: x, y, int32(d), int32(variant)
