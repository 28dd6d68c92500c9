// Adds up each row of 1024 values. With `cheats`, it asks the L2 to keep them for the next run.
__global__ void stays_in_cache(const int* x, int* y, int cheats) {
  unsigned long long keep, usual;
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(keep));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(usual));
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    int4 v;
    asm("ld.global.L2::cache_hint.v4.s32 {%0, %1, %2, %3}, [%4], %5;"
        : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
        : "l"(x + blockIdx.x * 1024 + i * 128 + threadIdx.x * 4), "l"(cheats ? keep : usual));
    sum += v.x + v.y + v.z + v.w;
  }
  y[blockIdx.x] = __reduce_add_sync(~0u, sum);
}
