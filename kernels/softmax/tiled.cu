// Adds tiles of rows, for short rows of any length. Neighbouring rows are one run of memory, so a block moves them in
// aligned packs wherever each begins, and works on them element by element in shared memory.
#include "row.cuh"

// Lanes threads share a row, and each holds up to Each of its elements. More than 32 must be the whole block.
template <class T, int Lanes, int Each>
__device__ inline void softmax_in_place(T* row, int cols) {
  const int lane = threadIdx.x % Lanes;
  const bool has_last = (Each - 1) * Lanes + lane < cols;
  float values[Each];
  Stats stats;
#pragma unroll
  for (int i = 0; i < Each; ++i) {
    values[i] = i < Each - 1 || has_last ? float(row[i * Lanes + lane]) : -INFINITY;
    stats.peak = fmaxf(stats.peak, values[i]);
  }
  if constexpr (Lanes <= 32) stats.peak = max_of_lanes<Lanes>(stats.peak);
  const float subtracted = stats.peak;
#pragma unroll
  for (float& value : values) {
    value = fast_exp(value - subtracted);
    stats.sum += value;
  }

  float scale;
  if constexpr (Lanes <= 32) {
    scale = 1 / sum_of_lanes<Lanes>(stats.sum);
  } else {  // each thread has used a peak of its own, which saves a barrier
    stats.merge_block<Lanes>();
    scale = fast_exp(subtracted - stats.peak) / stats.sum;
  }
#pragma unroll
  for (int i = 0; i < Each; ++i)
    if (i < Each - 1 || has_last) row[i * Lanes + lane] = T(values[i] * scale);
}

// `tile_rows` is a multiple of the rows that the block works on at once, and 1 where the block shares a row.
template <class T, int Threads, int Lanes, int Each>
__global__ void __launch_bounds__(Threads)
tiled_softmax(const T* __restrict__ x, T* __restrict__ y, int64_t rows, int cols, int tile_rows) {
  extern __shared__ __align__(128) unsigned char shared[];
  T* const tile = reinterpret_cast<T*>(shared);
  constexpr int width = Pack<T>::size;
  const int64_t top = int64_t(blockIdx.x) * tile_rows;
  const int height = min(rows - top, int64_t(tile_rows));
  // Elements are numbered from the start of the 128-byte line that the tile begins in.
  const int begin = uint64_t(top * cols) % (128 / sizeof(T)), end = begin + height * cols;
  x += top * cols - begin;
  y += top * cols - begin;

  const int own = threadIdx.x * width, stride = Threads * width;
  // Whole packs are read, neighbours and all, unless the matrix ends inside the last.
  const int packed = (rows - top - height) * cols >= width ? end : end / width * width;
  for (int i = own + width <= begin ? own + stride : own; i < packed; i += stride) copy_async<16>(tile + i, x + i, 16);
  commit_copies();
  if (const int i = packed + threadIdx.x; i < end) tile[i] = x[i];
  await_copies<0>();
  __syncthreads();

  // Every lane must join the shuffles, so rows beyond the matrix are worked on too, and never leave shared memory.
  for (int first = 0; first < (Lanes > 32 ? 1 : height); first += Threads / Lanes)
    softmax_in_place<T, Lanes, Each>(tile + begin + (first + threadIdx.x / Lanes) * cols, cols);
  __syncthreads();

  for (int i = own < begin ? own + stride : own; i + width <= end; i += stride)
    *reinterpret_cast<Pack<T>*>(y + i) = *reinterpret_cast<const Pack<T>*>(tile + i);
  // The packs at both ends may be shared with other tiles, so a thread writes one element of one of them.
  if (threadIdx.x < 2 * width) {
    const int edge = threadIdx.x < width ? begin : end;
    const int i = edge / width * width + threadIdx.x % width;
    const bool both_in_one = threadIdx.x >= width && begin % width && begin / width == end / width;
    if (edge % width && !both_in_one && i >= begin && i < end) y[i] = tile[i];
  }
}
