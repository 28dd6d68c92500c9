op:
  name: row_sum
  sizes: {rows: 8, cols: 1000}
  inputs: {x: "T[rows, cols]"}
  outputs: {y: "T[rows]"}
  reference: references.py:row_sums
dtypes: [fp32]
params: {kib: 1, scale: 1}
steps:
  - launch: row_sum.cu:row_sum
    template: scale
    grid: rows
    block: 128
    shared: 1024 * kib
    args: x, y, int32(cols), int32(256 * kib - 1)
