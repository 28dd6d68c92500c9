// A copy that waits on a chain of arithmetic between its loads and its stores, so that its time can be set finely.
constexpr int each = 8;

__global__ void churn(const int* x, int* y) {
  const int first = blockIdx.x * blockDim.x * each + threadIdx.x;
  int values[each];
  unsigned state = 1;
  for (int i = 0; i < each; ++i) values[i] = x[first + i * blockDim.x], state |= values[i];
#pragma unroll 1
  for (int round = 0; round < ROUNDS; ++round) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  // A xorshift never reaches 0, which the compiler does not know.
  for (int i = 0; i < each; ++i) y[first + i * blockDim.x] = values[i] + (state == 0);
}
