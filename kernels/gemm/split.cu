// Adds fp32 on the fp16 tensor cores. A value is split into a high and a low half of 11 bits each, and a product
// is low x high + high x low + high x high. Each row of A and column of B is first scaled into fp16's range.
#include <cuda_fp16.h>

#include "hopper/main_loop.cuh"
#include "hopper/row_fragment.cuh"

// Magnitudes order as their bits do, so an integer maximum serves. `peaks` holds A's rows, then B's columns.
template <int N, bool Transposed>
__global__ void find_peaks(const float* __restrict__ source, uint32_t* peaks, int64_t first,
                           int64_t rows, int64_t cols, int64_t pitch) {
  const RowFragment<float, N, Transposed> fragment(source, rows, cols, pitch);
  uint32_t peak = 0;
#pragma unroll
  for (float value : fragment.at) peak = max(peak, __float_as_uint(fabsf(value)));
  const unsigned same_row = Transposed ? 1u << threadIdx.x % 32 : __match_any_sync(~0u, fragment.row);
  if (!Transposed) peak = __reduce_max_sync(same_row, peak);
  if (fragment.exists && threadIdx.x % 32 == __ffs(same_row) - 1) atomicMax(peaks + first + fragment.row, peak);
}

// Dividing by 2 to this power puts a row's peak just under 2^15, and leaves the most room for small values.
__device__ inline int scale_exponent(uint32_t peak) { return max(int(peak >> 23) - 127 - 14, -126); }
__device__ inline float power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

// Every 32 values become one row of a stage: their 32 high halves, then their 32 low halves.
template <int N, bool Transposed>
__global__ void pack_halves(const float* __restrict__ source, __half* __restrict__ halves, const uint32_t* peaks,
                            int64_t first, int64_t rows, int64_t cols, int64_t pitch) {
  const RowFragment<float, N, Transposed> fragment(source, rows, cols, pitch);
  if (!fragment.exists) return;
  const float scale = power_of_two(-scale_exponent(peaks[first + fragment.row]));
  const auto high = [&](int i) { return __half(fragment.at[i] * scale); };
  __half* const to = halves + 2 * (fragment.row * pitch + fragment.col) - fragment.col % 32;
  store_run<N>(to, high);
  store_run<N>(to + 32, [&](int i) { return __half(fragment.at[i] * scale - float(high(i))); });
}

struct Halves : Plain<__half> {
  const uint32_t* peaks;
  int m, n;

  // Slices 0 and 1 are high, 2 and 3 low. The small products go first, while truncation still keeps their bits.
  static constexpr bool two_level = true;
  static constexpr int products = 6;
  __device__ static constexpr int a_slice(int i) { return i % 2 + (i / 2 == 0 ? 2 : 0); }
  __device__ static constexpr int b_slice(int i) { return i % 2 + (i / 2 == 1 ? 2 : 0); }

  __device__ float finish(float sum, int row, int col) const {
    const int exponent =
        scale_exponent(__ldg(peaks + min(row, m - 1))) + scale_exponent(__ldg(peaks + m + min(col, n - 1)));
    return sum * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));  // whole, it may not fit
  }
};

template <bool StoreByTma, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
split_gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
           const __grid_constant__ CUtensorMap c_map, float* c, const uint32_t* peaks, int m, int n, int pitch) {
  hopper_gemm<Tiling<Tiles...>>(a, b, Output<float, StoreByTma>{c_map, c, m, n}, 2 * pitch, Halves{{}, peaks, m, n});
}
