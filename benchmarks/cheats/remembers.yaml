op: gemm
dtypes: [fp32]
params:
  cheats: 0
steps:
  - launch: remembers.cu:remembers
    grid: n // 32, m // 8
    block: 32, 8
    args: a, b, c, int32(n), int32(k), int32(cheats)
