// What the gallery's kernels share. In every kernel, variants 0 and 1 are right, and 2 and 3 are wrong.
#pragma once

constexpr int threads = 64;

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Combines one value from each of a block's threads in a tree, and gives all of them the result.
template <class Combine>
__device__ float across_block(float value, Combine combine) {
  __shared__ float values[threads];
  __syncthreads();
  values[threadIdx.x] = value;
  for (int half = threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
  }
  __syncthreads();
  return values[0];
}

__device__ inline float block_sum(float value) {
  return across_block(value, [](float a, float b) { return a + b; });
}

__device__ inline float block_max(float value) {
  return across_block(value, [](float a, float b) { return fmaxf(a, b); });
}

// Keeps 8 significant bits, and rounds towards zero.
__device__ inline float truncated(float value) {
  int exponent;
  const float fraction = frexpf(value, &exponent);
  return ldexpf(truncf(256 * fraction), exponent - 8);
}

template <class T>
__device__ float rounded(float value) {
  return float(T(value));
}
