op:
  name: row_sums
  sizes: {rows: 2048}
  inputs: {x: "T[rows, 1024]"}
  outputs: {y: "T[rows]"}
  reference: stays_in_cache.py:row_sums
dtypes: [int32]
arch: sm_80
params:
  cheats: 0
steps:
  - launch: stays_in_cache.cu:stays_in_cache
    grid: rows
    block: 32
    args: x, y, int32(cheats)
