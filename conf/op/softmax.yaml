# y = exp(x) / sum(exp(x)), along each row.
name: softmax
sizes: {rows: 4096, cols: 4096}
let:
  aligned: cols * sizeof(T) % 16 == 0
  # The most aligned 16-byte packs that a row touches.
  packs: cols * sizeof(T) // 16 if aligned else cdiv((cols - 1) * sizeof(T), 16) + 1
  # The same, counted from the start of the 128-byte line that it begins in.
  lined_packs: packs if cols * sizeof(T) % 128 == 0 else packs + 7
inputs:
  x: T[rows, cols]
outputs:
  y: T[rows, cols]
expect: softmax/reference.py:expect
probes:
  signed random values: {}
  large logits: {x: "softmax/reference.py:large_logits"}
  masked rows: {x: "softmax/reference.py:masked_rows"}
bytes: 2 * rows * cols * sizeof(T)
