op: softmax
dtypes: [fp32, fp16, bf16]
arch: sm_50
steps:
  - call: softmax/pytorch.py:Softmax
    args: stream, T, x, y
