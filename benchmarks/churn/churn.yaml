op:
  name: churn
  sizes: {n: 262144}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  reference: churn.py:unchanged
dtypes: [int32]
params:
  rounds: 100
steps:
  - launch: churn.cu:churn
    defines: {ROUNDS: rounds}
    grid: n // 2048
    block: 256
    args: x, y
