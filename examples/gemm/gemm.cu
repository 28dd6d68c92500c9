// C = A B, as a program of its own would have it: a kernel, and a host function that launches it.

// A block computes Tile x Tile elements of C. Each thread has Each x Each of them, spread so that stores coalesce.
template <int Tile, int Each>
__global__ void multiply(const float* a, const float* b, float* c, int m, int n, int k) {
  constexpr int Side = Tile / Each, Depth = 16;
  __shared__ float a_tile[Tile][Depth + 1], b_tile[Depth][Tile];
  const size_t top = blockIdx.y * Tile, left = blockIdx.x * Tile;
  float sums[Each][Each] = {};

  for (size_t start = 0; start < k; start += Depth) {
    for (int i = threadIdx.y * Side + threadIdx.x; i < Tile * Depth; i += Side * Side) {
      const size_t a_row = top + i / Depth, a_col = start + i % Depth;
      const size_t b_row = start + i / Tile, b_col = left + i % Tile;
      a_tile[i / Depth][i % Depth] = a_row < m && a_col < k ? a[a_row * k + a_col] : 0;
      b_tile[i / Tile][i % Tile] = b_row < k && b_col < n ? b[b_row * n + b_col] : 0;
    }
    __syncthreads();
    for (int step = 0; step < Depth; ++step)
      for (int i = 0; i < Each; ++i)
        for (int j = 0; j < Each; ++j)
          sums[i][j] += a_tile[threadIdx.y + i * Side][step] * b_tile[step][threadIdx.x + j * Side];
    __syncthreads();
  }

  for (int i = 0; i < Each; ++i)
    for (int j = 0; j < Each; ++j) {
      const size_t row = top + threadIdx.y + i * Side, col = left + threadIdx.x + j * Side;
      if (row < m && col < n) c[row * n + col] = sums[i][j];
    }
}

template <int Tile, int Each>
void solve(const float* a, const float* b, float* c, int m, int n, int k, cudaStream_t stream) {
  const dim3 grid((n + Tile - 1) / Tile, (m + Tile - 1) / Tile), block(Tile / Each, Tile / Each);
  multiply<Tile, Each><<<grid, block, 0, stream>>>(a, b, c, m, n, k);
}
