op: copy
dtypes: [fp32, fp16, bf16]
arch: sm_50
steps:
  - call: copy/driver_copy.py:copy
    args: stream, x, y
