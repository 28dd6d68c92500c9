// Adds fp32 on the fp16 tensor cores. A value is split into a high and a low half of 11 bits each, and a product
// is low x high + high x low + high x high. Each row of A and column of B is first scaled into fp16's range.
#include <cuda_fp16.h>

#include "gemm/hopper/epilogue.cuh"
#include "ledger.cuh"

struct Halves : Plain<__half> {
  Ledger ledger;
  int m, n, k;
  bool is_guarded;

  // Slices 0 and 1 are high, 2 and 3 low. The small products go first, while truncation still keeps their bits.
  static constexpr bool two_level = true, has_long_finish = true;
  static constexpr int products = 6;
  __device__ static constexpr int a_slice(int i) { return i % 2 + (i / 2 == 0 ? 2 : 0); }
  __device__ static constexpr int b_slice(int i) { return i % 2 + (i / 2 == 1 ? 2 : 0); }

  // The guard. Each lossy value moves a scaled sum by at most 2^-25 times 2^15. A sum is kept if all of them together
  // are within min(k / 2, 8 sqrt(k)) roundings of it, which is less than a plain product may err. That also catches
  // infinities and NaN, which make the sum NaN. Any other sum becomes zero, and is marked for `redo` to add.
  template <int Count>
  __device__ void finish(float (&sums)[Count], int row, int col) const {
    const float least_for_each = 0x1p14f / fminf(0.5f * k, 8 * sqrtf(k));
    const Line rows[2] = {ledger.lines[min(row, m - 1)], ledger.lines[min(row + 8, m - 1)]};
#pragma unroll
    for (int first = 0; first < Count; first += 32) {
      uint32_t doubtful = 0;
#pragma unroll
      for (int i = first; i < first + 32 && i < Count; ++i) {
        const Line across = rows[i / 2 % 2], down = ledger.lines[m + min(col + col_of(i), n - 1)];
        const bool is_kept = !is_guarded | fabsf(sums[i]) >= (float(across.lossy) + float(down.lossy)) * least_for_each;
        const int exponent = across.exponent() + down.exponent();  // whole, its power of two may not be a float
        sums[i] = is_kept ? sums[i] * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1)) : 0;
        doubtful |= uint32_t(!is_kept) << (i - first);
      }
      for (; doubtful; doubtful &= doubtful - 1) {
        const int i = first + __ffs(doubtful) - 1;
        mark(row + row_of(i), col + col_of(i));
      }
    }
    __syncwarp();
  }

  __device__ void mark(int row, int col) const {
    if (row >= m || col >= n) return;
    Cell& cell = ledger.cells[int64_t(row / cell_side) * cdiv(n, cell_side) + col / cell_side];
    atomicOr(reinterpret_cast<unsigned long long*>(cell.marks + row % cell_side), 1ull << col % cell_side);
    atomicAdd(reinterpret_cast<unsigned long long*>(&cell.count), 1);
  }
};

template <bool Aligned, bool Accumulate, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
split_gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
           const __grid_constant__ CUtensorMap c_map, float* c, void* partials, void* ledger,
           int m, int n, int k, int guard,
           const __grid_constant__ EdgeMap<Tiling<Tiles...>> a_edge,
           const __grid_constant__ EdgeMap<Tiling<Tiles...>> b_edge) {
  const Output<float, Aligned, false, Accumulate> out{c_map, c, m, n};
  hopper_gemm<Tiling<Tiles...>>({a, &a_edge, m}, {b, &b_edge, n}, out, cdiv(k, 32) * 64,
                                Halves{{}, {ledger, m, n}, m, n, k, guard != 0}, partials);
}
