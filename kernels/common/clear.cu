// Zeroes the counters that a later step adds to.
#include "dependent.cuh"

__global__ void clear(uint32_t* words, int64_t count) {
  launch_dependents();
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) words[index] = 0;
}
