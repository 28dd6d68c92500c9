op:
  name: rms_norm
  sizes: {rows: 512, cols: 512}
  inputs: {x: "T[rows, cols]", w: "T[cols]"}
  outputs: {y: "T[rows, cols]"}
  generators: {x: "normal(0,0.01)"}
  reference: references.py:rms_norm
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: rows.cu:rms_norm
    template: T
    grid: rows
    block: 64
    args: x, w, y, int32(cols), int32(variant)
