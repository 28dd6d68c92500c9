op:
  name: log_softmax
  sizes: {rows: 512, cols: 512}
  inputs: {x: "T[rows, cols]"}
  outputs: {y: "T[rows, cols]"}
  generators: {x: "normal(0,25)"}
  reference: references.py:log_softmax
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: rows.cu:log_softmax
    template: T
    grid: rows
    block: 64
    args: x, y, int32(cols), int32(variant)
