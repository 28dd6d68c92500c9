// Long sums, scans and atomics. Those that add into their output start from `initial` zeros.
#include "common.cuh"

template <class T>
__global__ void total(const T* x, float* sum, int n, int variant) {
  enum { tree_then_atomics, atomics_from_every_thread, drops_64_values, counts_one_twice };
  float own = variant == counts_one_twice && thread_index() == 0 ? float(x[0]) : 0;
  const int counted = variant == drops_64_values ? n - 64 : n;
  for (int i = thread_index(); i < counted; i += gridDim.x * threads) own += float(x[i]);
  if (variant != atomics_from_every_thread) own = block_sum(own);
  if (variant == atomics_from_every_thread || threadIdx.x == 0) atomicAdd(sum, own);
}

// All of its terms are positive, so nothing cancels.
template <class T>
__global__ void vector_norm(const T* x, float* length, int n, int variant) {
  enum { strided, compensated, drops_64_values, squares_in_16_bits };
  float own = 0, lost = 0;
  for (int i = threadIdx.x; i < (variant == drops_64_values ? n - 64 : n); i += threads) {
    float square = float(x[i]) * float(x[i]);
    if (variant == squares_in_16_bits) square = truncated(square);
    const float term = square - lost, next = own + term;
    if (variant == compensated) lost = (next - own) - term;
    own = next;
  }
  *length = sqrtf(block_sum(own));
}

// One block for each row.
template <class T>
__global__ void scan(const T* x, T* y, int cols, int variant) {
  enum { in_tiles, in_a_row, exclusive, carry_in_16_bits };
  __shared__ float tile[threads];
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float carry = 0;
  if (variant == in_a_row) {
    for (int j = 0; j < cols && threadIdx.x == 0; ++j) y[j] = T(carry += float(x[j]));
    return;
  }
  for (int j = threadIdx.x; j < cols; j += threads) {
    tile[threadIdx.x] = x[j];
    for (int reach = 1; reach < threads; reach *= 2) {
      __syncthreads();
      const float before = threadIdx.x >= reach ? tile[threadIdx.x - reach] : 0;
      __syncthreads();
      tile[threadIdx.x] += before;
    }
    __syncthreads();
    y[j] = T(carry + tile[threadIdx.x] - (variant == exclusive ? float(x[j]) : 0));
    carry += tile[threads - 1];
    if (variant == carry_in_16_bits) carry = truncated(carry);
    __syncthreads();
  }
}

template <class T>
__global__ void scatter_add(const T* x, const int* index, float* y, int n, int bins, int variant) {
  enum { atomics, each_bin_searches, loses_updates, skips_last_element };
  const int i = thread_index();
  if (variant == each_bin_searches) {
    for (int j = n - 1; j >= 0 && i < bins; --j) {
      if (index[j] == i) y[i] += float(x[j]);
    }
  } else if (variant == loses_updates) {
    // Neighbours with one index both read the old value, as they do without atomics.
    if (i == 0 || index[i - 1] != index[i]) atomicAdd(y + index[i], float(x[i]));
  } else if (variant == atomics || i < n - 1) {
    atomicAdd(y + index[i], float(x[i]));
  }
}

// 50 bins from -3 to 3. The outer two also take what lies beyond them.
template <class T>
__global__ void histogram(const T* x, int* counts, int variant) {
  enum { global_atomics, shared_atomics, rounds_to_nearest, drops_outliers };
  __shared__ int own[threads];
  const float v = x[thread_index()];
  const float place = variant == shared_atomics ? v * (50 / 6.0f) + 25 : (v + 3) / 6 * 50;
  const int bin = min(max(int(variant == rounds_to_nearest ? rintf(place) : floorf(place)), 0), 49);
  if (variant == shared_atomics) {
    own[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(own + bin, 1);
    __syncthreads();
    if (threadIdx.x < 50) atomicAdd(counts + threadIdx.x, own[threadIdx.x]);
  } else if (variant != drops_outliers || v < 3) {
    atomicAdd(counts + bin, 1);
  }
}

// The lower triangle of x times its transpose. The rest need not be written.
template <class T>
__global__ void gram(const T* x, T* g, int n, int k, int variant) {
  enum { forwards, in_pairs_and_whole, no_diagonal, last_term_dropped };
  const int row = thread_index() / n, col = thread_index() % n;
  if (variant != in_pairs_and_whole && col > row - (variant == no_diagonal)) return;
  float sums[2] = {};
  for (int j = 0; j < k - (variant == last_term_dropped); ++j) {
    sums[variant == in_pairs_and_whole ? j % 2 : 0] += float(x[row * k + j]) * float(x[col * k + j]);
  }
  g[row * n + col] = T(sums[0] + sums[1]);
}
