# C = A B, or C += A B. Everything is row-major; with layout=nt, B is stored n by k.
name: gemm
sizes: {m: 1024, n: 1024, k: 1024}
options:
  layout: [nn, nt]
  accumulate: [false, true]
let:
  Out: int32 if T == int8 else bf16 if T == fp8 else fp32 if T == tf32 else T
  # The most elements, up to 16 bytes, that every row of an operand is aligned to.
  a_vector: gcd(k, 16 // sizeof(T))
  b_vector: gcd(n if layout == 'nn' else k, 16 // sizeof(T))
inputs:
  a: T[m, k]
  b: T[k, n] if layout == 'nn' else T[n, k]
  c: Out[m, n] if accumulate else None
outputs:
  c: Out[m, n]
expect: gemm/reference.py:expect
probes:
  signed random values: {}     # positive inputs hide lost precision
flops: 2 * m * n * k
bytes: (m + n) * k * sizeof(T) + (2 if accumulate else 1) * m * n * sizeof(Out)
rate: tflops
