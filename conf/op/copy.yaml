# The same bytes as a softmax moves, and so its baseline.
name: copy
sizes: {rows: 4096, cols: 4096}
inputs:
  x: T[rows, cols]
outputs:
  y: T[rows, cols]
expect: copy/reference.py:expect
bytes: 2 * rows * cols * sizeof(T)
