op:
  name: quantise
  sizes: {rows: 512, cols: 512}
  inputs: {x: "T[rows, cols]"}
  outputs: {q: "int8[rows, cols]", scales: "fp32[rows]"}
  generators: {x: "normal"}
  reference: references.py:quantise
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: rows.cu:quantise
    template: T
    grid: rows
    block: 64
    args: x, q, scales, int32(cols), int32(variant)
