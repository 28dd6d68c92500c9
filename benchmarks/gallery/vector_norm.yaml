op:
  name: vector_norm
  sizes: {n: 1048576}
  inputs: {x: "T[n]"}
  outputs: {length: "fp32[1]"}
  reference: references.py:vector_norm
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: sums.cu:vector_norm
    template: T
    grid: 1
    block: 64
    args: x, length, int32(n), int32(variant)
