// Each block sums a strided share of x, and adds that to the total with one atomic.
#include <stdint.h>

template <class T> __global__ void clear(T* total) { *total = 0; }

template <class T> __device__ T warp_sum(T value) {
  for (int delta = 16; delta; delta /= 2) value += __shfl_down_sync(~0u, value, delta);
  return value;
}

template <class T, int Block>
__global__ void sum(const T* __restrict__ x, T* total, int64_t n) {
  __shared__ T of_warp[Block / 32];
  T own = 0;
  for (int64_t i = blockIdx.x * int64_t(Block) + threadIdx.x; i < n; i += gridDim.x * Block) own += x[i];
  own = warp_sum(own);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  own = warp_sum(threadIdx.x < Block / 32 ? of_warp[threadIdx.x] : T(0));
  if (threadIdx.x == 0) atomicAdd(total, own);
}
