// A register-tiled product, for sizes that its tiles divide. The macros have the names that Kernel Tuner expects.
#define TILE_M (block_size_y * thread_m)
#define TILE_N (block_size_x * thread_n)

extern "C" __global__ void gemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ float a_tile[TILE_M][tile_k], b_tile[tile_k][TILE_N];
  const int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N;
  float sums[thread_m][thread_n] = {};
  for (int start = 0; start < k; start += tile_k) {
    for (int i = y * block_size_x + x; i < TILE_M * tile_k; i += block_size_x * block_size_y)
      a_tile[i / tile_k][i % tile_k] = a[(top + i / tile_k) * k + start + i % tile_k];
    for (int i = y * block_size_x + x; i < tile_k * TILE_N; i += block_size_x * block_size_y)
      b_tile[i / TILE_N][i % TILE_N] = b[(start + i / TILE_N) * n + left + i % TILE_N];
    __syncthreads();
    for (int step = 0; step < tile_k; ++step)
      for (int i = 0; i < thread_m; ++i)
        for (int j = 0; j < thread_n; ++j)
          sums[i][j] += a_tile[y + i * block_size_y][step] * b_tile[step][x + j * block_size_x];
    __syncthreads();
  }
  for (int i = 0; i < thread_m; ++i)
    for (int j = 0; j < thread_n; ++j) c[(top + y + i * block_size_y) * n + left + x + j * block_size_x] = sums[i][j];
}
