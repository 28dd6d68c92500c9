// A correct softmax, with one fault planted at a time.
#include <cuda_fp16.h>

enum Fault {
  none, zeros, one_over_n, no_maximum, maximum_from_zero, dropped_tail, half_exp, masks_as_zero, hides_nan, skips_masked
};

template <class T, Fault fault>
__global__ void faulty_softmax(const T* x, T* y, int cols) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  const auto at = [&](int i) { return fault == masks_as_zero && isinf(float(x[i])) ? 0 : float(x[i]); };
  float peak = fault == no_maximum || fault == maximum_from_zero ? 0 : -INFINITY;
  for (int i = 0; i < cols && fault != no_maximum; ++i) peak = fmaxf(peak, at(i));
  if (fault == skips_masked && isinf(peak)) return;
  const auto term = [&](int i) { return fault == half_exp ? float(__half(expf(at(i) - peak))) : expf(at(i) - peak); };
  double sum = 0;
  for (int i = 0; i < cols - (fault == dropped_tail); ++i) sum += term(i);
  for (int i = 0; i < cols; ++i) {
    const float value = fault == zeros ? 0 : fault == one_over_n ? 1.0f / cols : term(i) / float(sum);
    y[i] = T(fault == hides_nan && value != value ? 0.0f : value);
  }
}
