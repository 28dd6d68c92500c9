// Adds tensor cores, on any card from sm_80: a warp makes 64 x 64 of C from 16x8x16 products, and ldmatrix deals the
// operands out to its lanes.
#include "multistage.cuh"

struct __half;

// Four 8x8 matrices. Each lane gives the address of one of their 32 rows.
template <bool Transpose>
__device__ inline void load_matrices(uint32_t (&to)[4], const void* row) {
  const uint32_t from = __cvta_generic_to_shared(row);
#define LDMATRIX(option)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from))
  if constexpr (Transpose) LDMATRIX(".trans");
  else LDMATRIX("");
}

template <class T>
__device__ inline void mma(float (&d)[4], const uint32_t (&a)[4], const uint32_t* b) {
#define MMA(type)                                                                                     \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32"                          \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                      \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, __half>) MMA("f16");
  else MMA("bf16");
}

template <class T, int TileM, int TileN, int TileK, int Stages,
          int VectorA, int VectorB, bool BTransposed, bool Accumulate>
__global__ void __launch_bounds__(TileM * TileN / 128, 1)
mma_gemm(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ c, int64_t m, int64_t n, int64_t k) {
  constexpr int threads = TileM * TileN / 128;
  using BTile = std::conditional_t<BTransposed, Tile<T, TileN, TileK, 16>, Tile<T, TileK, TileN, 16>>;
  struct Stage { Tile<T, TileM, TileK, 16> a; BTile b; };
  struct Fragments { uint32_t a[4][4], b[4][4]; };  // four times 16 rows of A, and 16 columns of B

  const Corner corner(m, n, TileM, TileN);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = warp % (TileM / 64) * 64, left = warp / (TileM / 64) * 64;
  float sums[4][8][4] = {};

  multistage<Stage, Fragments, Stages, TileK / 16>(
      cdiv(k, TileK),
      [&](Stage& stage, int64_t step) { stage.a.template copy<threads, VectorA>(a, m, k, corner.top, step * TileK); },
      [&](Stage& stage, int64_t step) {
        if constexpr (BTransposed) stage.b.template copy<threads, VectorB>(b, n, k, corner.left, step * TileK);
        else stage.b.template copy<threads, VectorB>(b, k, n, step * TileK, corner.left);
      },
      [&](Fragments& held, Stage& stage, int slice) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          load_matrices<false>(held.a[i], &stage.a.at(top + 16 * i + lane % 16, 16 * slice + lane / 16 * 8));
          const int col = left + 16 * i + lane / 16 * 8;
          if constexpr (BTransposed)
            load_matrices<false>(held.b[i], &stage.b.at(col + lane % 8, 16 * slice + (lane & 8)));
          else load_matrices<true>(held.b[i], &stage.b.at(16 * slice + lane % 16, col));
        }
      },
      [&](const Fragments& held) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
#pragma unroll
          for (int step = 0; step < 8; ++step) {
            const int j = i % 2 ? 7 - step : step;
            mma<T>(sums[i][j], held.a[i], held.b[j / 2] + j % 2 * 2);
          }
      });

#pragma unroll
  for (int i = 0; i < 8; ++i)
#pragma unroll
    for (int j = 0; j < 8; ++j)
      store_sums<2, Accumulate>(c, m, n, corner.top + top + 8 * i + lane / 4, corner.left + left + 8 * j + lane % 4 * 2,
                                sums[i / 2][j] + i % 2 * 2);
}
