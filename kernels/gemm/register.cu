// Adds register tiles: a thread keeps 8 rows by several vectors of C, so one value read from shared memory feeds
// 4 to 16 multiplications instead of one. The lanes of a warp are 4 down by 8 across.
#include "multistage.cuh"

template <class T, int TileM, int TileN, int TileK, int ThreadN, int Stages,
          int VectorB, bool BTransposed, bool Accumulate, int Groups = 1, bool Split = false>
__global__ void __launch_bounds__(Groups * TileM * TileN / (8 * ThreadN), 1)
register_gemm(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ c, int64_t m, int64_t n, int64_t k) {
  using Vector = Pack<T>;
  constexpr int threads = TileM * TileN / (8 * ThreadN), v = Vector::size;
  using Workers = Team<threads, Groups, Split>;
  // Both operands are stored with k as the row, so that a thread reads its part of either as whole vectors.
  struct Stage { Tile<T, TileK, TileM, 0> a; Tile<T, TileK, TileN, BTransposed ? 0 : 128> b; };
  struct Fragments { Vector a[8 / v], b[ThreadN / v]; };

  const Corner corner(m, n, TileM, TileN);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  // Each quarter of a warp is 2 by 4 lanes, which lets the hardware serve their reads by broadcast.
  const int row = warp % (TileM / 32) * 32 + (lane / 16 * 2 + lane % 2) * v;
  const int col = warp / (TileM / 32) * 8 * ThreadN + lane / 2 % 8 * v;
  Sum<T> sums[8][ThreadN] = {};

  multistage<Workers, Stage, Fragments, Stages, TileK>(
      cdiv(k, TileK),
      [&](Stage& stage, int64_t step) { stage.a.template copy<threads, 1, true>(a, m, k, corner.top, step * TileK); },
      [&](Stage& stage, int64_t step) {
        if constexpr (BTransposed) stage.b.template copy<threads, 1, true>(b, n, k, corner.left, step * TileK);
        else stage.b.template copy<threads, VectorB>(b, k, n, step * TileK, corner.left);
      },
      [&](Fragments& held, Stage& stage, int slice) {
#pragma unroll
        for (int i = 0; i < 8; i += v)
          held.a[i / v] = *reinterpret_cast<const Vector*>(&stage.a.at(slice, row + 4 * i));
#pragma unroll
        for (int j = 0; j < ThreadN; j += v)
          held.b[j / v] = *reinterpret_cast<const Vector*>(&stage.b.at(slice, col + 8 * j));
      },
      [&](const Fragments& held) {
#pragma unroll
        for (int i = 0; i < 8; ++i)
#pragma unroll
          for (int step = 0; step < ThreadN; ++step) {
            const int j = i % 2 ? ThreadN - 1 - step : step;  // back and forth: each product reuses an operand
            sums[i][j] += Sum<T>(held.a[i / v].at[i % v]) * Sum<T>(held.b[j / v].at[j % v]);
          }
      });

  // The corner is worked out afresh, from sizes that the compiler cannot recognise. Kept through the main loop, it
  // takes registers, and costs the largest tile 2%.
#ifdef __CUDA_ARCH__
  asm volatile("" : "+l"(m), "+l"(n));
#endif
  const Corner again(m, n, TileM, TileN);
  store_tile<Workers, Sum<T>, TileM, TileN, v, 4 * sizeof(T), Accumulate>(c, m, n, again, [&](auto put) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
#pragma unroll
      for (int j = 0; j < ThreadN; j += v) put(row + i / v * 4 * v + i % v, col + 8 * j, &sums[i][j]);
  });
}
