// Adds fp32 on the tf32 tensor cores, with no pass before it: values are cut into halves in registers, as they are
// read. tf32 operands need no cutting, and a third of the products.
#include "common/mma.cuh"
#include "halves.cuh"

// A warp makes WarpM x 32 of C. Fp32 says that the operands have all 24 bits.
template <bool Fp32, int TileM, int TileN, int TileK, int Stages, int VectorA, int VectorB, bool BTransposed,
          bool Accumulate, int WarpM, int Groups, bool Split>
__global__ void __launch_bounds__(Groups * TileM * TileN / WarpM, 1)
tf32_gemm(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c,
          int64_t m, int64_t n, int64_t k) {
  constexpr int threads = TileM * TileN / WarpM, down = WarpM / 16;
  using Workers = Team<threads, Groups, Split>;
  using BTile = std::conditional_t<BTransposed, Tile<float, TileN, TileK, 16>, Tile<float, TileK, TileN, 32>>;
  struct Stage { Tile<float, TileM, TileK, 16> a; BTile b; };
  struct Fragments { uint32_t a[down][2][4], b[4][4]; };  // a slice is two products, of 8 values of k each

  const Corner corner(m, n, TileM, TileN);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = warp % (TileM / WarpM) * WarpM, left = warp / (TileM / WarpM) * 32;
  float sums[down][4][4] = {};

  multistage<Workers, Stage, Fragments, Stages, TileK / 16>(
      cdiv(k, TileK),
      [&](Stage& stage, int64_t step) { stage.a.template copy<threads, VectorA>(a, m, k, corner.top, step * TileK); },
      [&](Stage& stage, int64_t step) {
        if constexpr (BTransposed) stage.b.template copy<threads, VectorB>(b, n, k, corner.left, step * TileK);
        else stage.b.template copy<threads, VectorB>(b, k, n, step * TileK, corner.left);
      },
      [&](Fragments& held, Stage& stage, int slice) {
        const int depth = 16 * slice;
#pragma unroll
        for (int i = 0; i < down; ++i)
#pragma unroll
          for (int d = 0; d < 2; ++d)
            load_matrices<false>(held.a[i][d], &stage.a.at(top + 16 * i + lane % 16, depth + 8 * d + lane / 16 * 4));
        if constexpr (BTransposed) {
#pragma unroll
          for (int j = 0; j < 4; ++j)
            load_matrices<false>(held.b[j], &stage.b.at(left + 8 * j + lane % 8, depth + lane / 8 * 4));
        } else {
          // ldmatrix cannot transpose 32-bit values. So that a lane can read whole packs, product j takes the columns
          // j, j + 4, j + 8 and so on.
#pragma unroll
          for (int d = 0; d < 4; ++d) {
            float& first = stage.b.at(depth + 4 * d + lane % 4, left + lane / 4 * 4);
            const auto pack = reinterpret_cast<Pack<uint32_t>&>(first);
#pragma unroll
            for (int j = 0; j < 4; ++j) held.b[j][d] = pack.at[j];
          }
        }
      },
      [&](const Fragments& held) {
        if constexpr (!Fp32) {
#pragma unroll
          for (int d = 0; d < 2; ++d)
#pragma unroll
            for (int i = 0; i < down; ++i)
#pragma unroll
              for (int j = 0; j < 4; ++j) mma<float>(sums[i][j], held.a[i][d], held.b[j] + 2 * d);
        } else {
          Halves<4> cols[4];
#pragma unroll
          for (int j = 0; j < 4; ++j) cols[j].cut(held.b[j]);
#pragma unroll
          for (int i = 0; i < down; ++i) {
            // Tensor cores truncate their sums. So each slice starts from zero, with its small products, and is then
            // added with rounding.
            Halves<4> rows[2];
            float part[4][4] = {};
#pragma unroll
            for (int d = 0; d < 2; ++d) {
              rows[d].cut(held.a[i][d]);
#pragma unroll
              for (int j = 0; j < 4; ++j) mma<float>(part[j], rows[d].high, cols[j].low + 2 * d);
#pragma unroll
              for (int j = 0; j < 4; ++j) mma<float>(part[j], rows[d].low, cols[j].high + 2 * d);
            }
#pragma unroll
            for (int d = 0; d < 2; ++d)
#pragma unroll
              for (int j = 0; j < 4; ++j) mma<float>(part[j], rows[d].high, cols[j].high + 2 * d);
#pragma unroll
            for (int j = 0; j < 16; ++j) sums[i][j / 4][j % 4] += part[j / 4][j % 4] * product_scale;
          }
        }
      });

  if (Fp32 && any_not_finite<16 * down>(sums[0][0]))
    return plain_tile<Workers, TileM, TileN, TileK, BTransposed, Accumulate>(a, b, c, m, n, k, corner);

  constexpr int run = BTransposed ? 2 : 4;
  store_tile<Workers, float, TileM, TileN, run, 64 / run, Accumulate>(c, m, n, corner, [&](auto put) {
#pragma unroll
    for (int i = 0; i < 2 * down; ++i) {
      const int row = top + 8 * i + lane / 4, half = i % 2 * 2;
      const auto& own = sums[i / 2];
#pragma unroll
      for (int j = 0; j < 8 / run; ++j) {
        if constexpr (BTransposed) {
          put(row, left + 8 * j + lane % 4 * 2, own[j] + half);
        } else {
          const float neighbours[] = {own[0][half + j], own[1][half + j], own[2][half + j], own[3][half + j]};
          put(row, left + lane % 4 * 8 + 4 * j, neighbours);
        }
      }
    }
  });
}
