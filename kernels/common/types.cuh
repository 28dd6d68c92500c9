#pragma once
#include <stdint.h>

#include <type_traits>

// The type that sums of T are kept in. Integers go unsigned, where C++ defines overflow to wrap as NumPy's does.
template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, uint32_t, std::conditional_t<sizeof(T) == 8, double, float>>;

// N elements that move in one instruction.
template <class T, int N = 16 / sizeof(T)>
struct alignas(N * sizeof(T)) Pack {
  static constexpr int size = N;
  T at[N];
};

template <class T>
__host__ __device__ constexpr T cdiv(T a, std::common_type_t<T> b) { return (a + b - 1) / b; }
