# Two launches, a template, and atomics. With dtype=int32 the check is exact.
op:
  name: sum
  sizes: {n: 16777216}
  inputs: {x: "T[n]"}
  outputs: {total: "T[1]"}
  reference: sum.py:total
  flops: n
dtypes: [fp32, int32]
params:
  block: {default: 256, values: [128, 256, 512, 1024]}
  blocks_per_sm: {default: 8, values: [1, 2, 4, 8, 16]}
require:
  - block % 32 == 0
steps:
  - launch: sum.cu:clear        # outputs start poisoned, and clearing them is part of the time
    template: T
    grid: 1
    block: 1
    args: total
  - launch: sum.cu:sum
    template: T, block
    grid: min(cdiv(n, block), blocks_per_sm * sms)
    block: block
    args: x, total, int64(n)
