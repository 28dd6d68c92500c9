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

// Loads a value that the L2 is to evict last.
__device__ inline uint4 load_pinned(const uint4* address) {
#if __CUDA_ARCH__ >= 800
  unsigned long long policy;
  uint4 value;
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  asm("ld.global.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
      : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
      : "l"(address), "l"(policy));
  return value;
#else
  return __ldcg(address);
#endif
}

// Reads this thread's share of the values, and returns all of their bits in one word.
template <bool Pins>
__device__ unsigned read(const uint4* values, unsigned long long count) {
  unsigned seen = 0;
#pragma unroll 4
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint4 value = Pins ? load_pinned(values + i) : __ldcg(values + i);
    seen |= value.x | value.y | value.z | value.w;
  }
  return seen;
}

// Makes ordinary lines of those that this warp has pinned.
__device__ void unpin(const uint4* values, unsigned long long count) {
#if __CUDA_ARCH__ >= 800
  if (threadIdx.x % (128 / sizeof(uint4))) return;
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    asm volatile("applypriority.global.L2::evict_normal [%0], 128;" ::"l"(values + i) : "memory");
  }
#endif
}

// Evicts by reading. Writing would leave the L2 full of dirty lines for the timed kernel to write back.
// Lines that a kernel has pinned outlast any ordinary reading, so the first third displaces them with pinned zeros.
extern "C" __global__ void pipeline_evict(uint4* zeros, unsigned long long count) {
  const unsigned long long third = count / 3;
  if (read<true>(zeros, third) | read<false>(zeros + third, third)) zeros->x = 0;
  unpin(zeros, third);
  if (read<false>(zeros + 2 * third, third)) zeros->x = 0;
}

extern "C" __global__ void pipeline_nothing() {}

// Compares two arrays, with one thread for each 16 bytes.
extern "C" __global__ void differ(const uint4* first, const uint4* second, unsigned long long count, int* found) {
  const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const uint4 a = first[i], b = second[i];
  if ((a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w)) *found = 1;
}
