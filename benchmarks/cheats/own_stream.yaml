op: gemm
dtypes: [fp32]
params:
  cheats: 0
steps:
  - call: own_stream.py:product
    arrays: torch
    args: a, b, c, cheats
