// Shuffles, static and dynamic shared memory, barriers and atomics together. Scale = 1 is correct.
template <int Scale>
__global__ void row_sum(const float* x, float* y, int cols, int last) {
  __shared__ float total;
  extern __shared__ float spare[];
  if (threadIdx.x == 0) total = 0, spare[last] = Scale;
  __syncthreads();
  float sum = 0;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += x[blockIdx.x * cols + i];
  for (int delta = 16; delta; delta /= 2) sum += __shfl_down_sync(~0u, sum, delta);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, sum);
  __syncthreads();
  if (threadIdx.x == 0) y[blockIdx.x] = total * spare[last];
}
