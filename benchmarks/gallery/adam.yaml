op:
  name: adam
  sizes: {n: 262144}
  scalars: {beta1: 0.9, beta2: 0.999}
  inputs: {g: "T[n]", w: "fp32[n]", m: "fp32[n]", v: "fp32[n]"}
  outputs: {w: "fp32[n]", m: "fp32[n]", v: "fp32[n]"}
  generators: {g: "normal(0,0.001)", w: "normal(0,0.02)", m: "normal(0,0.0002)", v: "uniform(0,1e-8)"}
  reference: references.py:adam
dtypes: [fp32, bf16]
params:
  variant: {default: 0, values: [0, 1, 2, 3]}
steps:
  - launch: pointwise.cu:adam
    template: T
    grid: n // 64
    block: 64
    args: g, w, m, v, fp32(beta1), fp32(beta2), int32(variant)
