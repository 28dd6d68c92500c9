// Adds the fp64 tensor cores. There is no ldmatrix for doubles, so lane 4g + t reads its own operands: column t of
// rows g and g + 8 of A, and row t of column g of B.
#include "multistage.cuh"

__device__ inline void dmma(double (&d)[4], double upper, double lower, double b) {
#if __CUDA_ARCH__ >= 900
  asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(upper), "d"(lower), "d"(b));
#else  // the only shape before Hopper; on Hopper it reaches half the rate
#pragma unroll
  for (int i = 0; i < 4; i += 2)
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[i]), "+d"(d[i + 1]) : "d"(i ? lower : upper), "d"(b));
#endif
}

// Makes the tile of C at `corner`, and each warp WarpM x WarpN of that.
template <int TileM, int TileN, int TileK, int WarpM, int Stages, int VectorA, int VectorB, bool BTransposed,
          bool Accumulate, int WarpN = 32, int Groups = 1, bool Split = false>
__device__ inline void dmma_tile(const double* a, const double* b, double* c, int64_t m, int64_t n, int64_t k,
                                 Corner corner) {
  constexpr int threads = 32 * (TileM / WarpM) * (TileN / WarpN);
  using Workers = Team<threads, Groups, Split>;
  using BTile = std::conditional_t<BTransposed, Tile<double, TileN, TileK, 32>, Tile<double, TileK, TileN, 32>>;
  struct Stage { Tile<double, TileM, TileK, 32> a; BTile b; };
  struct Fragments { double a[WarpM / 8], b[WarpN / 8]; };

  const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const int top = warp % (TileM / WarpM) * WarpM, left = warp / (TileM / WarpM) * WarpN;
  double sums[WarpM / 16][WarpN / 8][4] = {};

  multistage<Workers, Stage, Fragments, Stages, TileK / 4>(
      cdiv(k, TileK),
      [&](Stage& stage, int64_t step) { stage.a.template copy<threads, VectorA>(a, m, k, corner.top, step * TileK); },
      [&](Stage& stage, int64_t step) {
        if constexpr (BTransposed) stage.b.template copy<threads, VectorB>(b, n, k, corner.left, step * TileK);
        else stage.b.template copy<threads, VectorB>(b, k, n, step * TileK, corner.left);
      },
      [&](Fragments& held, Stage& stage, int slice) {
        const int depth = 4 * slice + t;
#pragma unroll
        for (int i = 0; i < WarpM / 8; ++i) held.a[i] = stage.a.at(top + 8 * i + g, depth);
#pragma unroll
        for (int j = 0; j < WarpN / 8; ++j)
          held.b[j] = BTransposed ? stage.b.at(left + 8 * j + g, depth) : stage.b.at(depth, left + 8 * j + g);
      },
      [&](const Fragments& held) {
#pragma unroll
        for (int i = 0; i < WarpM / 16; ++i)
#pragma unroll
          for (int j = 0; j < WarpN / 8; ++j) dmma(sums[i][j], held.a[2 * i], held.a[2 * i + 1], held.b[j]);
      });

  store_tile<Workers, double, TileM, TileN, 2, 64, Accumulate>(c, m, n, corner, [&](auto put) {
#pragma unroll
    for (int i = 0; i < WarpM / 8; ++i)
#pragma unroll
      for (int j = 0; j < WarpN / 8; ++j)
        put(top + 8 * i + g, left + 8 * j + 2 * t, sums[i / 2][j] + i % 2 * 2);
  });
}

template <int TileM, int TileN, int TileK, int WarpM, int Stages, int VectorA, int VectorB, bool BTransposed,
          bool Accumulate, int WarpN = 32, int Groups = 1, bool Split = false>
__global__ void __launch_bounds__(Groups * 32 * (TileM / WarpM) * (TileN / WarpN), 1)
dmma_gemm(const double* __restrict__ a, const double* __restrict__ b, double* __restrict__ c,
          int64_t m, int64_t n, int64_t k) {
  dmma_tile<TileM, TileN, TileK, WarpM, Stages, VectorA, VectorB, BTransposed, Accumulate, WarpN, Groups, Split>(
      a, b, c, m, n, k, Corner(m, n, TileM, TileN));
}
