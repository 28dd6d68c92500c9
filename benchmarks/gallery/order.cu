// Operations that choose among their inputs, with one block for each row.
#include "common.cuh"

template <class T>
__global__ void sort(const T* x, T* y, int cols, int variant) {
  enum { bitonic, by_rank, last_exchange_missing, ties_share_a_rank };
  extern __shared__ float keys[];
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  const bool ranks = variant == by_rank || variant == ties_share_a_rank;
  for (int j = threadIdx.x; j < cols; j += threads) keys[j] = ranks ? 0 : float(x[j]);
  __syncthreads();
  for (int j = threadIdx.x; ranks && j < cols; j += threads) {
    int rank = 0;
    for (int other = 0; other < cols; ++other) {
      rank += float(x[other]) < float(x[j]) || (variant == by_rank && float(x[other]) == float(x[j]) && other < j);
    }
    keys[rank] = x[j];
  }
  for (int run = 2; !ranks && run <= cols; run *= 2) {
    for (int gap = run / 2; gap > (variant == last_exchange_missing && run == cols); gap /= 2) {
      for (int j = threadIdx.x; j < cols; j += threads) {
        const float low = keys[j & ~gap], high = keys[j | gap];
        if (!(j & gap) && (low > high) == !(j & run)) keys[j] = high, keys[j | gap] = low;
      }
      __syncthreads();
    }
  }
  __syncthreads();
  for (int j = threadIdx.x; j < cols; j += threads) y[j] = T(keys[j]);
}

// Thread i finds the element of rank i.
template <class T>
__global__ void top_k(const T* x, T* values, int* indices, int cols, int k, int variant) {
  enum { first_of_equals, last_of_equals, repeats_an_index, skips_last_column };
  x += blockIdx.x * cols;
  const int counted = cols - (variant == skips_last_column);
  const auto place = [=](int j) { return variant == last_of_equals ? cols - 1 - j : j; };
  float ceiling = INFINITY;
  int taken = -1;
  for (int rank = 0; rank <= threadIdx.x; ++rank) {
    int best = -1;
    for (int j = 0; j < counted; ++j) {
      const float v = x[place(j)];
      if ((v < ceiling || (v == ceiling && j > taken)) && (best < 0 || v > float(x[place(best)]))) best = j;
    }
    ceiling = x[place(best)], taken = best;
  }
  for (int j = taken; variant == repeats_an_index && j >= 0; --j) {
    if (float(x[j]) == ceiling) taken = j;
  }
  values[blockIdx.x * k + threadIdx.x] = T(ceiling);
  indices[blockIdx.x * k + threadIdx.x] = place(taken);
}
