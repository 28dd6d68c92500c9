op:
  name: sort
  sizes: {rows: 512, cols: 512}
  inputs: {x: "T[rows, cols]"}
  outputs: {y: "T[rows, cols]"}
  generators: {x: "references.py:with_ties"}
  reference: references.py:sort
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: order.cu:sort
    template: T
    grid: rows
    block: 64
    shared: 4 * cols
    args: x, y, int32(cols), int32(variant)
