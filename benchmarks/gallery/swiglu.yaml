op:
  name: swiglu
  sizes: {n: 262144}
  inputs: {gate: "T[n]", up: "T[n]"}
  outputs: {y: "T[n]"}
  generators: {gate: "normal(0,3)", up: "normal"}
  reference: references.py:swiglu
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: pointwise.cu:swiglu
    template: T
    grid: n // 64
    block: 64
    args: gate, up, y, int32(variant)
