// A copy that first does a known amount of arithmetic, so that 5% more work can be planted in it.
constexpr int rounds = 2000;

__global__ void churn(const int* x, int* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned state = x[i] | 1;
#pragma unroll 10
  for (int round = 0; round < rounds; ++round) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  y[i] = x[i] + (state == 0);  // a xorshift never reaches 0, which the compiler does not know
}
