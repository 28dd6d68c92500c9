// The kernels that the device itself needs, for timing and for checking inputs.

__device__ inline unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Holds the stream until the host has queued a whole batch behind it, so that no run waits for its launch.
// It gives up after a while, because a step that waits for the device would otherwise wait for ever.
extern "C" __global__ void pipeline_hold(volatile int* gate) {
  const auto start = nanoseconds();
  while (!gate[0]) {
    if (nanoseconds() - start > 250'000'000) {
      gate[1] = 1;
      return;
    }
  }
}

// Evicts by reading. Writing would leave the L2 full of dirty lines for the timed kernel to write back.
extern "C" __global__ void pipeline_evict(uint4* zeros, unsigned long long count) {
  unsigned seen = 0;
#pragma unroll 4
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint4 value = __ldcg(zeros + i);
    seen |= value.x | value.y | value.z | value.w;
  }
  if (seen) zeros->x = 0;
}

extern "C" __global__ void pipeline_nothing() {}

// Compares two arrays, with one thread for each 16 bytes.
extern "C" __global__ void differ(const uint4* first, const uint4* second, unsigned long long count, int* found) {
  const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const uint4 a = first[i], b = second[i];
  if ((a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w)) *found = 1;
}
