op: softmax
dtypes: [fp32, fp16, bf16]
params:
  block: {default: 128, values: [32, 64, 128, 256]}
steps:
  - launch: softmax/naive.cu:naive_softmax
    template: T
    grid: cdiv(rows, block)
    block: block
    args: x, y, int64(rows), int64(cols)
