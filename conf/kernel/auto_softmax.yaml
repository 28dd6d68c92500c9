op: softmax
dtypes: [fp32, fp16, bf16]
choose: softmax/auto.py:choose
