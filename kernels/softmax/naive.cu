// One thread for each row, in three passes: the maximum, the sum, the quotients.

template <class T>
__global__ void naive_softmax(const T* __restrict__ x, T* __restrict__ y, int64_t rows, int64_t cols) {
  const int64_t row = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  x += row * cols, y += row * cols;

  float peak = -INFINITY;
  for (int64_t i = 0; i < cols; ++i) peak = fmaxf(peak, float(x[i]));
  double sum = 0;  // one running sum in fp32 stops growing after about 2^24 terms
  for (int64_t i = 0; i < cols; ++i) sum += expf(float(x[i]) - peak);
  const float scale = 1 / sum;
  for (int64_t i = 0; i < cols; ++i) y[i] = T(expf(float(x[i]) - peak) * scale);
}
