// The validator's product for problems too large for NumPy. It shares no code with the kernels that it judges.

// S is double, or unsigned for integers that wrap. A block of 16x16 threads makes 64x64 of C.
template <class T, class S, bool BTransposed, bool Absolute>
__global__ void reference_gemm(const T* a, const T* b, void* c, int64_t m, int64_t n, int64_t k) {
  __shared__ S a_tile[16][65], b_tile[16][65];
  const int x = threadIdx.x, y = threadIdx.y;
  const int64_t tiles_across = (n + 63) / 64;
  const int64_t top = blockIdx.x / tiles_across * 64, left = blockIdx.x % tiles_across * 64;
  const auto load = [](const T* matrix, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    const S value = row < rows && col < cols ? S(matrix[row * cols + col]) : S(0);
    return Absolute ? S(fabs(double(value))) : value;
  };

  S sums[4][4] = {};
  for (int64_t start = 0; start < k; start += 16) {
    for (int i = 0; i < 64; i += 16) {
      a_tile[x][i + y] = load(a, top + i + y, start + x, m, k);
      if (BTransposed) b_tile[x][i + y] = load(b, left + i + y, start + x, n, k);
      else b_tile[y][i + x] = load(b, start + y, left + i + x, k, n);
    }
    __syncthreads();
    for (int step = 0; step < 16; ++step)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sums[i][j] += a_tile[step][16 * i + y] * b_tile[step][16 * j + x];
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) {
      const int64_t row = top + 16 * i + y, col = left + 16 * j + x;
      if (row < m && col < n) static_cast<S*>(c)[row * n + col] = sums[i][j];
    }
}
