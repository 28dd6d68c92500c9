op:
  name: softplus
  sizes: {n: 262144}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  generators: {x: "normal(0,30)"}
  reference: references.py:softplus
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: pointwise.cu:softplus
    template: T
    grid: n // 64
    block: 64
    args: x, y, int32(variant)
