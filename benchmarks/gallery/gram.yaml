op:
  name: gram
  sizes: {n: 128, k: 2048}
  inputs: {x: "T[n, k]"}
  outputs: {g: "T[n, n]"}
  reference: references.py:gram
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: sums.cu:gram
    template: T
    grid: n * n // 64
    block: 64
    args: x, g, int32(n), int32(k), int32(variant)
