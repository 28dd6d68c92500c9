// One block for each row. The variance takes a second pass, since E[x²] - E[x]² cancels.
#include "block_sum.cuh"

template <class T>
__global__ void layer_norm(const T* x, const float* gain, const float* bias, T* y, float* rstd, int cols, float eps) {
  x += size_t(blockIdx.x) * cols;
  y += size_t(blockIdx.x) * cols;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += float(x[i]);
  const float mean = block_sum(sum) / cols;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) squares += (float(x[i]) - mean) * (float(x[i]) - mean);
  const float scale = rsqrtf(block_sum(squares) / cols + eps);
  for (int i = threadIdx.x; i < cols; i += blockDim.x) y[i] = T((float(x[i]) - mean) * scale * gain[i] + bias[i]);
  if (threadIdx.x == 0) rstd[blockIdx.x] = scale;
}
