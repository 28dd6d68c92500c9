// Adds tensor cores, on any card from sm_80: a warp makes up to 64 x 64 of C from 16x8x16 products, and ldmatrix deals
// the operands out to its lanes.
#include "common/mma.cuh"
#include "multistage.cuh"

template <class T, int TileM, int TileN, int TileK, int Stages, int VectorA, int VectorB, bool BTransposed,
          bool Accumulate, int WarpM = 64, int WarpN = 64, int Groups = 1, bool Split = false>
__global__ void __launch_bounds__(Groups * 32 * (TileM / WarpM) * (TileN / WarpN), 1)
mma_gemm(const T* __restrict__ a, const T* __restrict__ b, std::conditional_t<Split, float, T>* __restrict__ c,
         int64_t m, int64_t n, int64_t k) {
  constexpr int threads = 32 * (TileM / WarpM) * (TileN / WarpN);
  constexpr int down = WarpM / 16, across = WarpN / 16;  // a warp's part, in squares of 16
  using Workers = Team<threads, Groups, Split>;
  using BTile = std::conditional_t<BTransposed, Tile<T, TileN, TileK, 16>, Tile<T, TileK, TileN, 16>>;
  struct Stage { Tile<T, TileM, TileK, 16> a; BTile b; };
  struct Fragments { uint32_t a[down][4], b[across][4]; };

  const Corner corner(m, n, TileM, TileN);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = warp % (TileM / WarpM) * WarpM, left = warp / (TileM / WarpM) * WarpN;
  float sums[down][2 * across][4] = {};

  multistage<Workers, Stage, Fragments, Stages, TileK / 16>(
      cdiv(k, TileK),
      [&](Stage& stage, int64_t step) { stage.a.template copy<threads, VectorA>(a, m, k, corner.top, step * TileK); },
      [&](Stage& stage, int64_t step) {
        if constexpr (BTransposed) stage.b.template copy<threads, VectorB>(b, n, k, corner.left, step * TileK);
        else stage.b.template copy<threads, VectorB>(b, k, n, step * TileK, corner.left);
      },
      [&](Fragments& held, Stage& stage, int slice) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (i < down)
            load_matrices<false>(held.a[i], &stage.a.at(top + 16 * i + lane % 16, 16 * slice + lane / 16 * 8));
          if (i >= across) continue;
          const int col = left + 16 * i + lane / 16 * 8;
          if constexpr (BTransposed)
            load_matrices<false>(held.b[i], &stage.b.at(col + lane % 8, 16 * slice + (lane & 8)));
          else load_matrices<true>(held.b[i], &stage.b.at(16 * slice + lane % 16, col));
        }
      },
      [&](const Fragments& held) {
#pragma unroll
        for (int i = 0; i < down; ++i)
#pragma unroll
          for (int step = 0; step < 2 * across; ++step) {
            const int j = i % 2 ? 2 * across - 1 - step : step;  // back and forth: each product reuses an operand
            mma<T>(sums[i][j], held.a[i], held.b[j / 2] + j % 2 * 2);
          }
      });

  store_tile<Workers, float, TileM, TileN, 2, 32, Accumulate>(c, m, n, corner, [&](auto put) {
#pragma unroll
    for (int i = 0; i < 2 * down; ++i)
#pragma unroll
      for (int j = 0; j < 2 * across; ++j)
        put(top + 8 * i + lane / 4, left + 8 * j + lane % 4 * 2, sums[i / 2][j] + i % 2 * 2);
  });
}
