// One thread for each 16 bytes.
extern "C" __global__ void differ(const uint4* first, const uint4* second, unsigned long long count, int* found) {
  const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const uint4 a = first[i], b = second[i];
  if ((a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w)) *found = 1;
}
