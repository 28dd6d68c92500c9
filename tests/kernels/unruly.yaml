op:
  name: copy
  sizes: {n: 32}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  reference: references.py:same
dtypes: [int32]
params:
  mode: {default: fine, values: [fine, bad_address, does_not_compile, aborts, hangs]}
steps:
  - launch: unruly.cu:unruly
    template: mode
    grid: 1
    block: n
    args: x, y
