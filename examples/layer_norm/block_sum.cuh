#pragma once

// The sum over a block of whole warps, for every thread.
__device__ inline float block_sum(float value) {
  __shared__ float of_warp[32];
  for (int bit = 16; bit; bit /= 2) value += __shfl_xor_sync(~0u, value, bit);
  __syncthreads();  // the last call may still be reading
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) sum += of_warp[warp];
  return sum;
}
