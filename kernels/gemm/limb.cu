// Adds exact int32 on the int8 tensor cores. Modulo 2^32, a value is four signed bytes, x = sum of x_i 256^i, and a
// product is the ten byte products with i + j < 4. Bytes that are zero in a whole operand are left out.
#include "hopper/epilogue.cuh"
#include "hopper/row_fragment.cuh"

// A row of `limbs` is four planes of `pitch` bytes, lowest first. `used` gathers the bits of all the bytes.
template <int N, bool Transposed>
__global__ void pack_limbs(const int32_t* __restrict__ source, int8_t* __restrict__ limbs, uint32_t* used, int operand,
                           int64_t rows, int64_t cols, int64_t pitch) {
  launch_dependents();
  const RowFragment<int32_t, N, Transposed> fragment(source, rows, cols, pitch);
  await_prerequisites();
  // Adding 128 to each byte lets the carries through; flipping the top bits then takes the 128 off again.
  const auto bytes = [&](int i) { return (uint32_t(fragment.at[i]) + 0x80808080u) ^ 0x80808080u; };
  uint32_t seen = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) seen |= bytes(i);
  seen = __reduce_or_sync(~0u, seen);
  if (threadIdx.x % 32 == 0 && seen & ~__ldca(used + operand)) atomicOr(used + operand, seen);
  if (!fragment.exists) return;
#pragma unroll
  for (int plane = 0; plane < 4; ++plane)
    store_run<N>(limbs + (4 * fragment.row + plane) * pitch + fragment.col,
                 [&](int i) { return int8_t(bytes(i) >> 8 * plane); });
}

struct Limbs : Plain<int8_t> {
  const uint32_t* used;
  int pitch;
  int a_top = 0, b_top = 0;  // each operand's highest byte that is not always zero

  __device__ void start() {
    const auto top = [&](int operand) { return __shfl_sync(~0u, (31 - __clz(used[operand] | 1)) / 8, 0); };
    a_top = top(0);
    b_top = top(1);
  }

  // Horner's rule: from the highest weight down, shifting the sums by a byte between weights.
  template <class Run>
  __device__ void for_each_pass(const Work& work, Run run) const {
    for (int weight = min(3, a_top + b_top); weight >= 0; --weight)
      for (int i = max(0, weight - b_top), last = min(weight, a_top); i <= last; ++i) {
        const int shift = i == last && weight > 0 ? 8 : 0;
        run(Pass{work.first_step, work.steps, i * pitch, (weight - i) * pitch, weight == 0},
            [&](uint32_t sum) { return sum << shift; });
      }
  }
};

template <bool Aligned, bool Accumulate, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
limb_gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
          const __grid_constant__ CUtensorMap c_map, int32_t* c, void* partials, const uint32_t* used,
          int m, int n, int pitch,
          const __grid_constant__ EdgeMap<Tiling<Tiles...>> a_edge,
          const __grid_constant__ EdgeMap<Tiling<Tiles...>> b_edge) {
  const Output<int32_t, Aligned, false, Accumulate> out{c_map, c, m, n};
  hopper_gemm<Tiling<Tiles...>>({a, &a_edge, m}, {b, &b_edge, n}, out, pitch, Limbs{{}, used, pitch}, partials);
}
