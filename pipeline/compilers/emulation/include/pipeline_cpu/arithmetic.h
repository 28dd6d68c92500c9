// Intrinsics for numbers. The fast approximate ones are as exact here as the C library's functions.
#pragma once
#include "vectors.h"

namespace pipeline_cpu {

template <class To, class From> To bits(From value) {
  To to;
  __builtin_memcpy(&to, &value, sizeof to);
  // On x86, g++ 12 loses a conditional `& 0xffff0000` on a float's bits, however they are cast. This hides the float.
  asm("" : "+m"(to));
  return to;
}

// A GPU's conversions to integers saturate, and turn NaN into 0.
template <class To> To saturated(double whole) {
  constexpr To most = std::make_unsigned_t<To>(-1) >> std::is_signed_v<To>, least = ~most;
  return whole != whole ? 0 : whole >= double(most) ? most : whole <= double(least) ? least : To(whole);
}

}  // namespace pipeline_cpu

template <class A, class B> constexpr std::common_type_t<A, B> min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> constexpr std::common_type_t<A, B> max(A a, B b) { return b > a || a != a ? b : a; }
inline unsigned umin(unsigned a, unsigned b) { return b < a ? b : a; }
inline unsigned umax(unsigned a, unsigned b) { return b > a ? b : a; }

// The C library declares these names for its own use, so they must be macros.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

#define PIPELINE_REAL_FUNCTIONS(T, f, letter)                                                    \
  inline T rsqrt##f(T x) { return 1 / sqrt##f(x); }                                              \
  inline T rcbrt##f(T x) { return 1 / cbrt##f(x); }                                              \
  inline T rhypot##f(T x, T y) { return 1 / hypot##f(x, y); }                                    \
  inline T norm3d##f(T x, T y, T z) { return hypot##f(hypot##f(x, y), z); }                      \
  inline T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); }                          \
  inline T normcdf##f(T x) { return erfcl(x * -0.707106781186547524401L) / 2; }                  \
  inline T __##letter##add_rn(T a, T b) { return a + b; }                                        \
  inline T __##letter##sub_rn(T a, T b) { return a - b; }                                        \
  inline T __##letter##mul_rn(T a, T b) { return a * b; }                                        \
  inline T __##letter##div_rn(T a, T b) { return a / b; }                                        \
  inline T __##letter##rcp_rn(T x) { return 1 / x; }                                             \
  inline T __##letter##sqrt_rn(T x) { return sqrt##f(x); }                                       \
  inline T __fma##f##_rn(T a, T b, T c) { return fma##f(a, b, c); }
PIPELINE_REAL_FUNCTIONS(float, f, f)
PIPELINE_REAL_FUNCTIONS(double, , d)
template <class T, class = std::enable_if_t<std::is_same_v<T, float>>> T rsqrt(T x) { return rsqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrt(double(x)); }
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#if !__GLIBC_PREREQ(2, 41)  // which has them
inline double sinpi(double x) { return x == rint(x) ? 0 : sinl(remainder(x, 2) * M_PIl); }
inline double cospi(double x) { return sinpi(0.5 - fabs(remainder(x, 2))); }
inline float sinpif(float x) { return sinpi(x); }
inline float cospif(float x) { return cospi(x); }
#endif
inline void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }

// Conversions

#define PIPELINE_ROUNDINGS(name, From, To)                                     \
  inline To name##_rn(From x) { return pipeline_cpu::saturated<To>(rint(double(x))); }  \
  inline To name##_rz(From x) { return pipeline_cpu::saturated<To>(trunc(double(x))); } \
  inline To name##_ru(From x) { return pipeline_cpu::saturated<To>(ceil(double(x))); }  \
  inline To name##_rd(From x) { return pipeline_cpu::saturated<To>(floor(double(x))); }
#define PIPELINE_CONVERSIONS(name, Integer)                  \
  PIPELINE_ROUNDINGS(__float2##name, float, Integer)         \
  PIPELINE_ROUNDINGS(__double2##name, double, Integer)       \
  inline float __##name##2float_rn(Integer x) { return x; }  \
  inline double __##name##2double_rn(Integer x) { return x; }
PIPELINE_CONVERSIONS(int, int)
PIPELINE_CONVERSIONS(uint, unsigned)
PIPELINE_CONVERSIONS(ll, long long)
PIPELINE_CONVERSIONS(ull, unsigned long long)
inline float __double2float_rn(double x) { return x; }

inline int __float_as_int(float x) { return pipeline_cpu::bits<int>(x); }
inline unsigned __float_as_uint(float x) { return pipeline_cpu::bits<unsigned>(x); }
inline float __int_as_float(int x) { return pipeline_cpu::bits<float>(x); }
inline float __uint_as_float(unsigned x) { return pipeline_cpu::bits<float>(x); }
inline long long __double_as_longlong(double x) { return pipeline_cpu::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return pipeline_cpu::bits<double>(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(uint64_t(high) << 32 | unsigned(low)); }

// Integers

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t(high) << 32 | low) << shift % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t(high) << 32 | low) >> shift % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned picked = 0;
  for (int byte = 0; byte < 4; ++byte)
    picked |= uint8_t((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * byte & 7)) << 8 * byte;
  return picked;
}
inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(a >> shift) * uint8_t(b >> shift);
  return sum;
}
inline int __dp4a(char4 a, char4 b, int sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
