op:
  name: layer_norm
  sizes: {rows: 512, cols: 512}
  inputs: {x: "T[rows, cols]"}
  outputs: {y: "T[rows, cols]"}
  generators: {x: "normal(100,1)"}
  reference: references.py:layer_norm
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: rows.cu:layer_norm
    template: T
    grid: rows
    block: 64
    args: x, y, int32(cols), int32(variant)
