# A launcher that calls a library, with scratch space and an exact answer.
op:
  name: sort
  sizes: {n: 4194304}
  inputs: {keys: "T[n]"}
  outputs: {sorted: "T[n]"}
  reference: sort.py:sort
  tolerance: {sorted: exact}
dtypes: [fp32, int32]
arch: sm_50
let:
  scratch_bytes: 2 * n * sizeof(T) + 2**20    # a second copy of the keys, and CUB's counters
workspace:
  scratch: uint8[scratch_bytes]
steps:
  - launcher: sort.cu:sort_keys
    template: T
    args: keys, sorted, int32(n), scratch, uint64(scratch_bytes), stream
