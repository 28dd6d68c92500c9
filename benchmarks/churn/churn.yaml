op:
  name: churn
  sizes: {n: 524288}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  reference: churn.py:unchanged
dtypes: [int32]
steps:
  - launch: churn.cu:churn
    grid: n // 256
    block: 256
    args: x, y
