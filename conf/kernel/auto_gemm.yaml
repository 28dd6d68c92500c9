op: gemm
dtypes: [fp32, fp64, tf32, fp16, bf16, int32, int8, fp8]
choose: gemm/auto.py:choose
