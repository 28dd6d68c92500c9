// The 16-bit floats and their pairs. Arithmetic rounds after every operation, as CUDA's does.
// A user's macros may be defined by now, so the names of template parameters end in _.
#pragma once

namespace pipeline_cpu {

template <int Fraction_> struct Raw { unsigned short x; };

// A 16-bit float with the given number of fraction bits.
template <int Fraction_> struct Narrow {
  static constexpr int bias_ = (1 << (14 - Fraction_)) - 1;
  static constexpr unsigned infinity_ = 0x7fff >> Fraction_ << Fraction_;
  uint16_t pattern_;

  Narrow() = default;
  constexpr Narrow(Raw<Fraction_> x) : pattern_(x.x) {}
  template <int Other_> explicit Narrow(Narrow<Other_> x) : Narrow(float(x)) {}
  template <class Type_, class = std::enable_if_t<std::is_arithmetic_v<Type_>>> Narrow(Type_ x) {
    const double magnitude_ = fabs(double(x));
    unsigned rest_ = magnitude_ == magnitude_ ? infinity_ : 0x7fff;
    if (magnitude_ < INFINITY) {
      const int exponent_ = (::max)(ilogb(magnitude_), 1 - bias_);
      const unsigned significand_ = nearbyint(ldexp(magnitude_, Fraction_ - exponent_));
      // A carry moves into the exponent.
      rest_ = (::min)(((exponent_ + bias_ - 1) << Fraction_) + significand_, infinity_);
    }
    pattern_ = rest_ | (signbit(double(x)) ? 0x8000 : 0);
  }

  template <class = void> void operator=(Narrow x) volatile { pattern_ = x.pattern_; }
  operator Raw<Fraction_>() const volatile { return {pattern_}; }
  operator float() const {
    const unsigned rest_ = pattern_ & 0x7fff;
    float magnitude_ = bits<float>(rest_ << (23 - Fraction_)) * bits<float>((254 - bias_) << 23);
    if (rest_ >= infinity_) magnitude_ = rest_ == infinity_ ? INFINITY : NAN;
    // The host would learn a branch on the sign, and an honest kernel would then gain from repeated inputs.
    return bits<float>(bits<uint32_t>(magnitude_) | (pattern_ & 0x8000u) << 16);
  }

  Narrow& operator++() { return *this += 1; }
  Narrow& operator--() { return *this -= 1; }
  Narrow operator++(int) { return std::exchange(*this, *this + Narrow(1)); }
  Narrow operator--(int) { return std::exchange(*this, *this - Narrow(1)); }
  Narrow operator+() const { return *this; }
  Narrow operator-() const { return Raw<Fraction_>{uint16_t(pattern_ ^ 0x8000)}; }
#define PIPELINE_OPERATOR(op)                                                     \
  template <class Type_, class = std::enable_if_t<std::is_same_v<Type_, Narrow>>> \
  Narrow operator op(Type_ b) const { return float(*this) op float(b); }          \
  Narrow& operator op##=(Narrow b) { return *this = *this op b; }
  PIPELINE_OPERATOR(+) PIPELINE_OPERATOR(-) PIPELINE_OPERATOR(*) PIPELINE_OPERATOR(/)
};

template <class Half_> struct alignas(4) Pair {
  Half_ x, y;

  Pair() = default;
  constexpr Pair(Half_ x, Half_ y) : x(x), y(y) {}

  Pair operator-() const { return {-x, -y}; }
  bool operator==(Pair b) const { return x == b.x && y == b.y; }
  bool operator!=(Pair b) const { return x != b.x && y != b.y; }
#define PIPELINE_PAIR_OPERATOR(op)                                \
  Pair operator op(Pair b) const { return {x op b.x, y op b.y}; } \
  Pair& operator op##=(Pair b) { return *this = *this op b; }
  PIPELINE_PAIR_OPERATOR(+) PIPELINE_PAIR_OPERATOR(-) PIPELINE_PAIR_OPERATOR(*) PIPELINE_PAIR_OPERATOR(/)
};

}  // namespace pipeline_cpu

// Each of these defines a function for one number of type H, and its twin for a pair of type P.
#define PIPELINE_UNARY(H, P, one, two, value) \
  inline H one(H a) { return value; }         \
  inline P two(P a) { return {one(a.x), one(a.y)}; }
#define PIPELINE_BINARY(H, P, name, value)     \
  inline H name(H a, H b) { return value; }    \
  inline P name##2(P a, P b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define PIPELINE_ARITHMETIC(H, P, name, op)                   \
  PIPELINE_BINARY(H, P, name, a op b)                         \
  inline H name##_rn(H a, H b) { return a op b; }             \
  inline P name##2_rn(P a, P b) { return a op b; }
#define PIPELINE_COMPARISON(H, P, name, holds)                                     \
  inline bool __h##name(H a, H b) { return holds; }                                \
  inline P __h##name##2(P a, P b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }
#define PIPELINE_FUNCTION(H, P, name) PIPELINE_UNARY(H, P, h##name, h2##name, name##f(a))

// The functions whose names are the same for both types.
#define PIPELINE_NARROW_MATH(H, P)                                                                           \
  PIPELINE_ARITHMETIC(H, P, __hadd, +) PIPELINE_ARITHMETIC(H, P, __hsub, -) PIPELINE_ARITHMETIC(H, P, __hmul, *) \
  PIPELINE_BINARY(H, P, __hmax, fmaxf(a, b)) PIPELINE_BINARY(H, P, __hmin, fminf(a, b))                      \
  PIPELINE_UNARY(H, P, __hneg, __hneg2, -a) PIPELINE_UNARY(H, P, __habs, __habs2, fabsf(a))                  \
  PIPELINE_UNARY(H, P, hrcp, h2rcp, 1 / float(a))                                                            \
  PIPELINE_FUNCTION(H, P, exp) PIPELINE_FUNCTION(H, P, exp2) PIPELINE_FUNCTION(H, P, exp10)                  \
  PIPELINE_FUNCTION(H, P, log) PIPELINE_FUNCTION(H, P, log2) PIPELINE_FUNCTION(H, P, log10)                  \
  PIPELINE_FUNCTION(H, P, sqrt) PIPELINE_FUNCTION(H, P, rsqrt) PIPELINE_FUNCTION(H, P, tanh)                 \
  PIPELINE_FUNCTION(H, P, sin) PIPELINE_FUNCTION(H, P, cos) PIPELINE_FUNCTION(H, P, rint)                    \
  PIPELINE_FUNCTION(H, P, floor) PIPELINE_FUNCTION(H, P, ceil) PIPELINE_FUNCTION(H, P, trunc)                \
  PIPELINE_COMPARISON(H, P, eq, a == b) PIPELINE_COMPARISON(H, P, ne, a < b || a > b)                        \
  PIPELINE_COMPARISON(H, P, lt, a < b) PIPELINE_COMPARISON(H, P, le, a <= b)                                 \
  PIPELINE_COMPARISON(H, P, gt, a > b) PIPELINE_COMPARISON(H, P, ge, a >= b)                                 \
  inline H __hdiv(H a, H b) { return a / b; }                                                                \
  inline P __h2div(P a, P b) { return a / b; }                                                               \
  inline H __hfma(H a, H b, H c) { return double(a) * double(b) + double(c); }                               \
  inline P __hfma2(P a, P b, P c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }                 \
  inline bool __hisnan(H a) { return a != a; }                                                               \
  inline int __hisinf(H a) { return (a == INFINITY) - (a == -INFINITY); }                                    \
  inline float __low2float(P a) { return a.x; }                                                              \
  inline float __high2float(P a) { return a.y; }                                                             \
  inline P __lowhigh2highlow(P a) { return {a.y, a.x}; }

// The conversions, whose names hold the type's: `half` or `bfloat16`.
#define PIPELINE_NARROW_INTEGER(H, name, integer, Integer) \
  PIPELINE_ROUNDINGS(__##name##2##integer, H, Integer)     \
  inline H __##integer##2##name##_rn(Integer a) { return a; }
#define PIPELINE_NARROW_CONVERSIONS(H, P, name)                                                          \
  PIPELINE_NARROW_INTEGER(H, name, int, int) PIPELINE_NARROW_INTEGER(H, name, uint, unsigned)            \
  PIPELINE_NARROW_INTEGER(H, name, short, short)                                                         \
  inline float __##name##2float(H a) { return a; }                                                       \
  inline H __float2##name(float a) { return a; }                                                         \
  inline H __float2##name##_rn(float a) { return a; }                                                    \
  inline H __double2##name(double a) { return a; }                                                       \
  inline float2 __##name##22float2(P a) { return {a.x, a.y}; }                                           \
  inline P __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                                        \
  inline P __floats2##name##2_rn(float a, float b) { return {a, b}; }                                    \
  inline P __float2##name##2_rn(float a) { return {a, a}; }                                              \
  inline P __##name##2##name##2(H a) { return {a, a}; }                                                  \
  inline P __halves2##name##2(H a, H b) { return {a, b}; }                                               \
  inline P make_##name##2(H a, H b) { return {a, b}; }                                                   \
  inline H __low2##name(P a) { return a.x; }                                                             \
  inline H __high2##name(P a) { return a.y; }                                                            \
  inline P __low2##name##2(P a) { return {a.x, a.x}; }                                                   \
  inline P __high2##name##2(P a) { return {a.y, a.y}; }                                                  \
  inline P __lows2##name##2(P a, P b) { return {a.x, b.x}; }                                             \
  inline P __highs2##name##2(P a, P b) { return {a.y, b.y}; }                                            \
  inline short __##name##_as_short(H a) { return a.pattern_; }                                           \
  inline unsigned short __##name##_as_ushort(H a) { return a.pattern_; }                                 \
  inline H __ushort_as_##name(unsigned short a) { return pipeline_cpu::bits<H>(a); }                     \
  inline H __short_as_##name(short a) { return pipeline_cpu::bits<H>(a); }
