op:
  name: gelu
  sizes: {n: 262144}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  generators: {x: "normal(0,3)"}
  reference: references.py:gelu
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: pointwise.cu:gelu
    template: T
    grid: n // 64
    block: 64
    args: x, y, int32(variant)
