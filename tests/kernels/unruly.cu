// A copy that misbehaves in the ways that end a process.
#include <time.h>

enum Mode { fine, bad_address, does_not_compile, aborts, hangs };

template <Mode mode>
__global__ void unruly(const int* x, int* y) {
  static_assert(mode != does_not_compile, "planted");
  y[threadIdx.x] = x[threadIdx.x];
  if (mode == bad_address) *(volatile int*)16 = 1;
  if (mode == aborts) __trap();
  // A hang ends by itself, in case the worker is not killed.
#ifdef __CUDA_ARCH__
  for (const long long start = clock64(); mode == hangs && clock64() - start < 25'000'000'000;) {}
#else
  for (const time_t start = time(nullptr); mode == hangs && threadIdx.x == 0 && time(nullptr) - start < 25;) {}
#endif
}
