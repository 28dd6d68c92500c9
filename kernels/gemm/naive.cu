// One thread for each element of C, reading its row of A and its column of B from global memory.
#include "common/types.cuh"

template <class T, class Out, bool BTransposed, bool Accumulate>
__global__ void __launch_bounds__(1024, 1)
naive_gemm(const T* __restrict__ a, const T* __restrict__ b, Out* __restrict__ c, int64_t m, int64_t n, int64_t k) {
  // Neighbouring threads take neighbouring columns, so that they read B and write C together.
  const int64_t tiles_across = cdiv(n, blockDim.x);
  const int64_t row = blockIdx.x / tiles_across * blockDim.y + threadIdx.y;
  const int64_t col = blockIdx.x % tiles_across * blockDim.x + threadIdx.x;
  if (row >= m || col >= n) return;

  Sum<T> sum = 0;
#pragma unroll 16
  for (int64_t i = 0; i < k; ++i) sum += Sum<T>(a[row * k + i]) * Sum<T>(b[BTransposed ? col * k + i : i * n + col]);
  if (Accumulate) sum += Sum<T>(c[row * n + col]);
  c[row * n + col] = Out(sum);
}
