op:
  name: histogram
  sizes: {n: 1048576}
  inputs: {x: "T[n]"}
  outputs: {counts: "int32[50]"}
  generators: {x: "normal"}
  reference: references.py:histogram
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
initial: {counts: 0}
steps:
  - launch: sums.cu:histogram
    template: T
    grid: n // 64
    block: 64
    args: x, counts, int32(variant)
