__device__ inline long long now() {
  long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
  return nanoseconds;
}

__global__ void spin(const int* x, int* y, long long nanoseconds) {
  const long long start = now();
  y[threadIdx.x] = x[threadIdx.x];
  while (now() - start < nanoseconds) {}
}
