op:
  name: scan
  sizes: {rows: 16, cols: 16384}
  inputs: {x: "T[rows, cols]"}
  outputs: {y: "T[rows, cols]"}
  reference: references.py:scan
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: sums.cu:scan
    template: T
    grid: rows
    block: 64
    args: x, y, int32(cols), int32(variant)
