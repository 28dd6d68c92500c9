op:
  name: attention
  sizes: {n: 512}
  inputs: {q: "T[n, 64]", k: "T[n, 64]", v: "T[n, 64]"}
  outputs: {o: "T[n, 64]"}
  generators: {q: "normal", k: "normal", v: "normal"}
  reference: references.py:attention
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: rows.cu:attention
    template: T
    grid: n
    block: 64
    shared: 4 * n
    args: q, k, v, o, int32(n), int32(variant)
