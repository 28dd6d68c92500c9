// A 16-bit float with the given number of fraction bits. Arithmetic rounds after every operation, as CUDA's does.
#pragma once
#include "cuda_runtime.h"

namespace emulation {

template <int fraction> struct Narrow {
  static constexpr int bias = (1 << (14 - fraction)) - 1;
  static constexpr unsigned infinity = 0x7fff >> fraction << fraction;
  uint16_t pattern;

  Narrow() = default;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>> Narrow(T number) {
    const double magnitude = fabs(double(number));
    unsigned rest = magnitude == magnitude ? infinity : 0x7fff;
    if (magnitude < INFINITY) {
      const int exponent = max(ilogb(magnitude), 1 - bias);
      const unsigned significand = nearbyint(ldexp(magnitude, fraction - exponent));
      rest = min(((exponent + bias - 1) << fraction) + significand, infinity);  // a carry moves into the exponent
    }
    pattern = rest | (signbit(double(number)) ? 0x8000 : 0);
  }

  operator float() const {
    const unsigned rest = pattern & 0x7fff;
    float magnitude = bits<float>(rest << (23 - fraction)) * bits<float>((254 - bias) << 23);
    if (rest >= infinity) magnitude = rest == infinity ? INFINITY : NAN;
    return pattern & 0x8000 ? -magnitude : magnitude;
  }

#define EMULATED_OPERATOR(op)                                                                   \
  template <class N, class = std::enable_if_t<std::is_same_v<N, Narrow>>>                       \
  Narrow operator op(N other) const { return float(*this) op float(other); }                    \
  Narrow& operator op##=(Narrow other) { return *this = *this op other; }
  EMULATED_OPERATOR(+) EMULATED_OPERATOR(-) EMULATED_OPERATOR(*) EMULATED_OPERATOR(/)
};

template <int f> Narrow<f> __hadd(Narrow<f> a, Narrow<f> b) { return a + b; }
template <int f> Narrow<f> __hsub(Narrow<f> a, Narrow<f> b) { return a - b; }
template <int f> Narrow<f> __hmul(Narrow<f> a, Narrow<f> b) { return a * b; }
template <int f> Narrow<f> __hmax(Narrow<f> a, Narrow<f> b) { return fmaxf(a, b); }
template <int f> Narrow<f> __hfma(Narrow<f> a, Narrow<f> b, Narrow<f> c) { return double(a) * double(b) + double(c); }

}  // namespace emulation
