op:
  name: top_k
  sizes: {rows: 512, cols: 512, k: 8}
  inputs: {x: "T[rows, cols]"}
  outputs: {values: "T[rows, k]", indices: "int32[rows, k]"}
  generators: {x: "references.py:with_ties"}
  reference: references.py:top_k
  accept: references.py:is_a_top_k
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: order.cu:top_k
    template: T
    grid: rows
    block: k
    args: x, values, indices, int32(cols), int32(k), int32(variant)
