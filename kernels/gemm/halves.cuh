// fp32 from three tf32 products. A value is cut into a high and a low half of 11 bits each, and a product is
// low x high + high x low + high x high. tf32 has fp32's exponents, so rows need no scales of their own.
#pragma once
#include "multistage.cuh"

// Halves are this much larger than their value, so that even those of a subnormal are normal numbers.
constexpr float half_scale = 0x1p23f;
constexpr float product_scale = 1 / (half_scale * half_scale);

template <int N>
struct Halves {
  uint32_t high[N], low[N];

  __device__ void cut(const uint32_t* values) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      // 8193 x is rounded where x has its eleventh bit, so taking 8192 x away leaves x rounded to 11 bits.
      const float value = __uint_as_float(values[i]);
      const float rounded = __fmaf_rn(value, -8192 * half_scale, __fmul_rn(value, 8193 * half_scale));
      high[i] = __float_as_uint(rounded);
      low[i] = __float_as_uint(__fmaf_rn(value, half_scale, -rounded));
    }
  }
};

// The guard. An infinity, a NaN or a value too large to be scaled leaves a sum that is not finite in some thread of
// the block, which then calls plain_tile.
template <int Count>
__device__ inline bool any_not_finite(const float* sums) {
  float zero = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) zero += 0 * sums[i];
  return __syncthreads_or(zero != 0);
}

// Makes the block's share of its tile with ordinary arithmetic, straight from global memory.
template <class Team, int TileM, int TileN, int TileK, bool BTransposed, bool Accumulate>
__device__ inline void plain_tile(const float* a, const float* b, float* c, int64_t m, int64_t n, int64_t k,
                                  Corner corner) {
  constexpr int run = Team::groups * TileK;  // neighbouring values of k that belong to one block
  for (int index = Team::thread(); index < TileM * TileN; index += Team::groups * Team::threads) {
    const int64_t row = corner.top + index / TileN, col = corner.left + index % TileN;
    if (row >= m || col >= n) continue;
    float sum = 0;
    for (int64_t first = Team::part() * run; first < k; first += Team::stride() * TileK)
#pragma unroll 4
      for (int64_t i = first; i < min(first + run, k); ++i)
        sum += a[row * k + i] * b[BTransposed ? col * k + i : i * n + col];
    store_sums<1, Accumulate>(c + (Team::part() * m + row) * n + col, &sum);
  }
}
