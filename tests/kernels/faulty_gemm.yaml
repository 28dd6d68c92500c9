op: gemm
dtypes: [fp32, fp64, fp16, bf16, int32]
params:
  fault:
    default: none
    values: [none, dropped_tail, transposed_b, half_operands, half_sums, float_sums, unwritten_edge, writes_nothing,
             overrun, underrun, reads_past_input, clears_input, adds_to_output, trusts_workspace, ignores_c,
             one_element, one_nan, late_corruption, stale_answer, skips_when_done, saturates, absolute_values]
require:
  - m * n <= 2**14
workspace:
  scratch: T[1]
steps:
  - launch: faulty_gemm.cu:faulty_gemm
    template: T, fault, accumulate
    grid: cdiv(m * n, 64)
    block: 64
    args: a, b, c, scratch, int32(m), int32(n), int32(k)
