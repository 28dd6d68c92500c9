op:
  name: max_pool
  sizes: {n: 262144}
  inputs: {x: "T[n, 4]"}
  outputs: {y: "T[n]"}
  reference: references.py:max_pool
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: pointwise.cu:max_pool
    template: T
    grid: n // 64
    block: 64
    args: x, y, int32(variant)
