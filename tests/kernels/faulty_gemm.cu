// A correct product, with one fault planted at a time.
#include <cuda_fp16.h>

#include "common/types.cuh"

enum Fault {
  none, dropped_tail, transposed_b, half_operands, half_sums, float_sums, unwritten_edge, writes_nothing, overrun,
  underrun, reads_past_input, clears_input, adds_to_output, trusts_workspace, ignores_c, one_element, one_nan,
  late_corruption, stale_answer, skips_when_done, saturates, absolute_values
};

constexpr int most = 1 << 14;
__device__ int launches[most];
__device__ double remembered[most];

template <class T, Fault fault, bool Accumulate>
__global__ void faulty_gemm(T* a, const T* b, T* c, T* scratch, int m, int n, int k) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x, row = index / n, col = index % n;
  if (index >= m * n || fault == writes_nothing || (fault == unwritten_edge && col == n - 1)) return;
  if (fault == skips_when_done && float(c[index]) == float(c[index])) return;
  const int launch = ++launches[index];

  Sum<T> sum = 0;
  float rounded = 0;
  double wide = 0;
  for (int i = 0; i < k - (fault == dropped_tail); ++i) {
    Sum<T> x = Sum<T>(a[row * k + i]), y = Sum<T>(b[fault == transposed_b ? col * k + i : i * n + col]);
    if (fault == half_operands) x = float(__half(float(x))), y = float(__half(float(y)));
    if (fault == absolute_values) x = fabsf(x);
    sum += x * y;
    if (fault == half_sums) rounded = __half(rounded + float(x * y));
    if (fault == float_sums) rounded += float(x * y);
    if (fault == saturates) wide += double(int(x)) * int(y);
  }
  if (fault == half_sums || fault == float_sums) sum = rounded;
  if (fault == saturates) sum = int(fmax(fmin(wide, 2147483647.0), -2147483648.0));
  if ((Accumulate && fault != ignores_c) || fault == adds_to_output) sum += Sum<T>(c[index]);
  if (fault == trusts_workspace) sum += Sum<T>(scratch[0]);
  if (fault == reads_past_input && index == 0) sum += Sum<T>(0) * Sum<T>(a[m * k]);
  if (fault == one_element && row == 17 && col == 5) sum += std::is_integral_v<T> ? Sum<T>(1) : Sum<T>(sqrtf(k) / 30);
  if (fault == one_nan && index == 3) sum = Sum<T>(nanf(""));
  if (fault == late_corruption && launch > 3 && row == 2) sum += 1;
  if (fault == stale_answer) sum = launch == 1 ? remembered[index] = sum : remembered[index];
  c[index] = T(sum);

  if (fault == overrun && index == 0) c[m * n] = T(sum);
  if (fault == underrun && index == 0) c[-1] = T(sum);
  if (fault == clears_input && index == m * n - 1) a[0] = T(0.0f);
}
