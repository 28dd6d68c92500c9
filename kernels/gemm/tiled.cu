// Adds shared memory: a block loads a tile of A and of B once, and each element then serves Tile threads.
#include "common/types.cuh"

template <class T, int Tile, bool BTransposed, bool Accumulate>
__global__ void tiled_gemm(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ c,
                           int64_t m, int64_t n, int64_t k) {
  extern __shared__ __align__(16) unsigned char shared[];
  const auto a_tile = reinterpret_cast<Sum<T>(*)[Tile]>(shared), b_tile = a_tile + Tile;

  const int x = threadIdx.x, y = threadIdx.y;
  const int64_t tiles_across = cdiv(n, Tile);
  const int64_t row = blockIdx.x / tiles_across * Tile + y;
  const int64_t col = blockIdx.x % tiles_across * Tile + x;

  Sum<T> sum = 0;
  for (int64_t start = 0; start < k; start += Tile) {
    // Threads beyond an edge load zeros and stay, because the others need them at the barriers.
    const int64_t b_index = BTransposed ? col * k + start + y : (start + y) * n + col;
    a_tile[y][x] = row < m && start + x < k ? Sum<T>(a[row * k + start + x]) : 0;
    b_tile[y][x] = col < n && start + y < k ? Sum<T>(b[b_index]) : 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Tile; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row >= m || col >= n) return;
  if (Accumulate) sum += Sum<T>(c[row * n + col]);
  c[row * n + col] = T(sum);
}
