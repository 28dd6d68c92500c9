op:
  name: cross_entropy
  sizes: {rows: 512, cols: 512}
  inputs: {x: "T[rows, cols]", labels: "int32[rows]"}
  outputs: {loss: "T[rows]"}
  generators: {x: "normal(0,3)", labels: "references.py:class_labels"}
  reference: references.py:cross_entropy
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: rows.cu:cross_entropy
    template: T
    grid: rows
    block: 64
    args: x, labels, loss, int32(cols), int32(variant)
