# y = exp(x) / sum(exp(x)), along each row.
name: softmax
sizes: {rows: 4096, cols: 4096}
inputs:
  x: T[rows, cols]
outputs:
  y: T[rows, cols]
expect: softmax/reference.py:expect
probes:
  signed random values: {}
  large logits: {x: "softmax/reference.py:large_logits"}
  masked rows: {x: "softmax/reference.py:masked_rows"}
