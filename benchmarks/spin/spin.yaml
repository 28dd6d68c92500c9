# A kernel whose true time is known.
op:
  name: spin
  sizes: {n: 32}
  scalars: {microseconds: 10}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  reference: spin.py:same
dtypes: [int32]
arch: sm_50
steps:
  - launch: spin.cu:spin
    grid: 1
    block: n
    args: x, y, int64(1000 * microseconds)
