op: softmax
dtypes: [fp32, fp16, bf16]
params:
  fault:
    default: none
    values: [none, zeros, one_over_n, no_maximum, maximum_from_zero, dropped_tail, half_exp, masks_as_zero, hides_nan,
             skips_masked]
steps:
  - launch: faulty_softmax.cu:faulty_softmax
    template: T, fault
    grid: rows
    block: 1
    args: x, y, int32(cols)
