// CUDA's keywords, vector types and common intrinsics, for the host compiler.
#pragma once
#include <math.h>
#include <stdint.h>

#include <type_traits>

#include "fibers.h"

#define __global__
#define __device__
#define __host__
#define __constant__ __attribute__((visibility("default")))
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Never defined: the linker reports it if, and only if, the kernel can reach PTX.
extern "C" void emulation_has_no_ptx();

constexpr int warpSize = 32;

#define EMULATED_VECTORS(name, T)                                               \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATED_VECTORS(char, signed char)
EMULATED_VECTORS(uchar, unsigned char)
EMULATED_VECTORS(short, short)
EMULATED_VECTORS(int, int)
EMULATED_VECTORS(uint, unsigned)
EMULATED_VECTORS(float, float)
EMULATED_VECTORS(double, double)

// Barriers, shuffles and votes

inline void __syncthreads() { emulation::sync_block(); }
inline void __syncwarp(unsigned mask = ~0u) { emulation::sync_warp(mask); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { abort(); }

namespace emulation {
inline int lane() { return current % 32; }

// Every lane in the mask posts a value, and then reads what it likes of the warp's.
template <class T, class Read> auto exchange(unsigned mask, T value, Read read) {
  Warp& warp = warps[current / 32];
  warp.values[lane()] = 0;
  memcpy(&warp.values[lane()], &value, sizeof(T));
  const unsigned members = mask & warp.running;
  sync_warp(mask);
  const auto result = read(warp.values, members & warp.running);
  sync_warp(mask);
  return result;
}

template <class T> T shuffle(unsigned mask, T value, int source, int width) {
  if (source < 0 || source / width != lane() / width) source = lane();
  return exchange(mask, value, [=](const unsigned long long* values, unsigned) { return *(const T*)&values[source]; });
}

template <class To, class From> To bits(From value) { return *(const To*)&value; }
}  // namespace emulation

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulation::shuffle(mask, value, emulation::lane() / width * width + (source & (width - 1)), width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32) {
  return emulation::shuffle(mask, value, emulation::lane() - delta, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32) {
  return emulation::shuffle(mask, value, emulation::lane() + delta, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const int source = emulation::lane() ^ bits;  // earlier groups may be read, later ones may not
  return emulation::shuffle(mask, value, source, source < emulation::lane() ? 32 : width);
}
inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return emulation::exchange(mask, predicate, [](const unsigned long long* values, unsigned members) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= unsigned(values[lane] != 0) << lane;
    return votes & members;
  });
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

// Only one fiber runs at a time, so every update is atomic.

#define EMULATED_ATOMIC(name, update)                                  \
  template <class T, class V> T atomic##name(T* address, V operand) {  \
    const T old = *address, value = T(operand);                        \
    *address = update;                                                 \
    return old;                                                        \
  }
EMULATED_ATOMIC(Add, old + value)
EMULATED_ATOMIC(Sub, old - value)
EMULATED_ATOMIC(Exch, value)
EMULATED_ATOMIC(Min, value < old ? value : old)
EMULATED_ATOMIC(Max, value > old ? value : old)
EMULATED_ATOMIC(And, old & value)
EMULATED_ATOMIC(Or, old | value)
EMULATED_ATOMIC(Xor, old ^ value)
EMULATED_ATOMIC(Inc, old >= value ? 0 : old + 1)
template <class T, class C, class V> T atomicCAS(T* address, C compare, V value) {
  const T old = *address;
  if (old == T(compare)) *address = T(value);
  return old;
}

// Memory and arithmetic

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> void __stcs(T* address, T value) { *address = value; }
template <class A, class B> constexpr std::common_type_t<A, B> min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> constexpr std::common_type_t<A, B> max(A a, B b) { return b > a || a != a ? b : a; }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __fmaf_rn fmaf
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fdividef(float a, float b) { return a / b; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __float_as_int(float x) { return emulation::bits<int>(x); }
inline unsigned __float_as_uint(float x) { return emulation::bits<unsigned>(x); }
inline float __int_as_float(int x) { return emulation::bits<float>(x); }
inline float __uint_as_float(unsigned x) { return emulation::bits<float>(x); }
inline long long __double_as_longlong(double x) { return emulation::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulation::bits<double>(x); }
