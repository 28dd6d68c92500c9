// A thread computes TILE_Y adjacent rows of TILE_X columns, which lie BLOCK_X apart. Beyond the edges are zeros.
#define TAPS (2 * RADIUS + 1)
#define WIDTH (BLOCK_X * TILE_X + 2 * RADIUS)
#define HEIGHT (BLOCK_Y * TILE_Y + 2 * RADIUS)

__constant__ float weights[TAPS][TAPS];

extern "C" __global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
conv2d(const float* __restrict__ image, float* __restrict__ blurred, int rows, int cols) {
  const int left = blockIdx.x * BLOCK_X * TILE_X, top = blockIdx.y * BLOCK_Y * TILE_Y;
  const auto load = [&](int y, int x) {
    const int row = top + y - RADIUS, col = left + x - RADIUS;
    return 0 <= row && row < rows && 0 <= col && col < cols ? image[size_t(row) * cols + col] : 0.0f;
  };
#if STAGED
  extern __shared__ float window[];
  for (int i = threadIdx.y * BLOCK_X + threadIdx.x; i < HEIGHT * WIDTH; i += BLOCK_X * BLOCK_Y)
    window[i] = load(i / WIDTH, i % WIDTH);
  __syncthreads();
  const auto pixel = [&](int y, int x) { return window[y * WIDTH + x]; };
#else
  const auto pixel = load;
#endif

  const int y = threadIdx.y * TILE_Y;
#pragma unroll 1
  for (int x = threadIdx.x; x < BLOCK_X * TILE_X; x += BLOCK_X) {
    float sums[TILE_Y] = {};
#pragma unroll
    for (int dy = 0; dy < TILE_Y + 2 * RADIUS; ++dy)
#pragma unroll
      for (int dx = 0; dx < TAPS; ++dx) {
        const float value = pixel(y + dy, x + dx);
#pragma unroll
        for (int i = 0; i < TILE_Y; ++i)
          if (0 <= dy - i && dy - i < TAPS) sums[i] += value * weights[dy - i][dx];
      }
#pragma unroll
    for (int i = 0; i < TILE_Y; ++i)
      if (top + y + i < rows && left + x < cols) blurred[size_t(top + y + i) * cols + left + x] = sums[i];
  }
}
