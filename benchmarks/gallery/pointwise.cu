// Operations in which an output element depends on a few input elements.
#include "common.cuh"

template <class T>
__global__ void gelu(const T* x, T* y, int variant) {
  enum { with_erf, with_erfc, tanh_approximation, tail_cut_off };
  const int i = thread_index();
  const float v = x[i];
  float share = 0.5f * (1 + erff(v * 0.70710678f));
  if (variant == with_erfc) share = 0.5f * erfcf(-v / sqrtf(2));
  if (variant == tanh_approximation) share = 0.5f * (1 + tanhf(0.79788456f * (v + 0.044715f * v * v * v)));
  if (variant == tail_cut_off && v < -3) share = 0;
  y[i] = T(v * share);
}

template <class T>
__global__ void softplus(const T* x, T* y, int variant) {
  enum { symmetric, linear_above_20, overflows, linear_above_3 };
  const int i = thread_index();
  const float v = x[i];
  float result = logf(1 + expf(v));
  if (variant == symmetric) result = fmaxf(v, 0) + log1pf(expf(-fabsf(v)));
  if ((variant == linear_above_20 && v > 20) || (variant == linear_above_3 && v > 3)) result = v;
  y[i] = T(result);
}

template <class T>
__global__ void swiglu(const T* gate, const T* up, T* y, int variant) {
  enum { fast_exponential, tanh_and_rounded_between, gate_clamped, piecewise_linear };
  const int i = thread_index();
  const float g = variant == gate_clamped ? fmaxf(gate[i], -6) : float(gate[i]);
  float silu = g / (1 + __expf(-g));
  if (variant == tanh_and_rounded_between) silu = rounded<T>(0.5f * g * (1 + tanhf(0.5f * g)));
  if (variant == piecewise_linear) silu = g * fminf(fmaxf(g / 6 + 0.5f, 0), 1);
  y[i] = T(silu * float(up[i]));
}

// One block for each position, and one thread for each pair of features.
template <class T>
__global__ void rotary(const T* x, T* y, int d, int variant) {
  enum { with_pow, with_exp2, angle_in_16_bits, position_from_one };
  const int pair = threadIdx.x, first = blockIdx.x * d + pair, second = first + d / 2;
  const float exponent = -2.0f * pair / d;
  const float frequency = variant == with_exp2 ? exp2f(exponent * log2f(10000)) : powf(10000, exponent);
  float angle = (blockIdx.x + (variant == position_from_one)) * frequency;
  if (variant == angle_in_16_bits) angle = truncated(angle);
  const float a = x[first], b = x[second];
  y[first] = T(a * cosf(angle) - b * sinf(angle));
  y[second] = T(b * cosf(angle) + a * sinf(angle));
}

// The tenth step, in place. Only the gradient is in T.
template <class T>
__global__ void adam(const T* g, float* w, float* m, float* v, float beta1, float beta2, int variant) {
  enum { textbook, interpolating, no_bias_correction, epsilon_under_root };
  const int i = thread_index();
  const float gradient = g[i], first = 1 - powf(beta1, 10), second = 1 - powf(beta2, 10);
  if (variant == interpolating) {
    m[i] += (1 - beta1) * (gradient - m[i]);
    v[i] += (1 - beta2) * (gradient * gradient - v[i]);
    w[i] -= 1e-3f / first * m[i] / (sqrtf(v[i]) * rsqrtf(second) + 1e-8f);
    return;
  }
  m[i] = beta1 * m[i] + (1 - beta1) * gradient;
  v[i] = beta2 * v[i] + (1 - beta2) * gradient * gradient;
  const float mean = variant == no_bias_correction ? m[i] : m[i] / first, square = v[i] / second;
  w[i] -= 1e-3f * mean / (variant == epsilon_under_root ? sqrtf(square + 1e-8f) : sqrtf(square) + 1e-8f);
}

template <class T>
__global__ void max_pool(const T* x, T* y, int variant) {
  enum { in_a_row, in_pairs, starts_at_zero, compares_leading_bits };
  const T* window = x + 4 * thread_index();
  const unsigned compared = variant != compares_leading_bits ? ~0u : sizeof(T) == 2 ? 0xFFFE0000 : 0xFFFFE000;
  const auto key = [=](float value) { return __uint_as_float(__float_as_uint(value) & compared); };
  float largest = variant == starts_at_zero ? 0 : float(window[0]);
  for (int j = 0; j < 4; ++j) {
    if (key(window[j]) > key(largest)) largest = window[j];
  }
  if (variant == in_pairs) largest = fmaxf(fmaxf(window[0], window[1]), fmaxf(window[2], window[3]));
  y[thread_index()] = T(largest);
}
