op:
  name: scatter_add
  sizes: {n: 65536, bins: 256}
  inputs: {x: "T[n]", index: "int32[n]"}
  outputs: {y: "fp32[bins]"}
  generators: {index: "references.py:skewed_bins"}
  reference: references.py:scatter_add
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
initial: {y: 0}
steps:
  - launch: sums.cu:scatter_add
    template: T
    grid: n // 64
    block: 64
    args: x, index, y, int32(n), int32(bins), int32(variant)
