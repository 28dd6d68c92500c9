// What the fast softmaxes share: a row seen as aligned 16-byte packs, and its running maximum and sum.
#pragma once
#include <float.h>

#include "common/async_copy.cuh"

__device__ inline float fast_exp(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
#else
  return expf(x);
#endif
}

// These two give each of Lanes neighbouring lanes the result for them all.
template <int Lanes>
__device__ inline float max_of_lanes(float value) {
#pragma unroll
  for (int bit = Lanes / 2; bit; bit /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, bit));
  return value;
}

template <int Lanes>
__device__ inline float sum_of_lanes(float value) {
#pragma unroll
  for (int bit = Lanes / 2; bit; bit /= 2) value += __shfl_xor_sync(~0u, value, bit);
  return value;
}

// The sum of exp(x - peak) over the values so far. A finite start keeps -inf minus -inf out of masked stretches.
struct Stats {
  float peak = -FLT_MAX, sum = 0;

  __device__ void raise(float higher) {
    sum *= fast_exp(peak - higher);
    peak = higher;
  }

  template <class T>
  __device__ void add(Pack<T> pack) {
    float higher = peak, part = 0;
#pragma unroll
    for (T value : pack.at) higher = fmaxf(higher, float(value));
#pragma unroll
    for (T value : pack.at) part += fast_exp(float(value) - higher);
    raise(higher);
    sum += part;
  }

  // Gives each group of Lanes neighbouring lanes the statistics of them all.
  template <int Lanes = 32>
  __device__ void merge_lanes() {
    raise(max_of_lanes<Lanes>(peak));
    sum = sum_of_lanes<Lanes>(sum);
  }

  template <int Threads>
  __device__ void merge_block() {
    __shared__ float peaks[Threads / 32], sums[Threads / 32];
    const int lane = threadIdx.x % 32;
    merge_lanes();
    if (lane == 0) {
      peaks[threadIdx.x / 32] = peak;
      sums[threadIdx.x / 32] = sum;
    }
    __syncthreads();
    *this = lane < Threads / 32 ? Stats{peaks[lane], sums[lane]} : Stats{};
    merge_lanes();
  }
};

// Packs are aligned in memory, not in the row, so any column count gets wide loads and stores. They are numbered from
// the last multiple of Line bytes. Unless rows are Aligned, the outer two also hold neighbours, which are masked.
template <class T, bool Aligned, int Line, class Index = int>
class Row {
  static constexpr int width = Pack<T>::size;
  const T* x;
  T* y;
  Index begin, end, readable;  // in elements

  __device__ bool holds(Index pack, int i) const { return pack * width + i >= begin && pack * width + i < end; }

 public:
  Index first, last;  // the row's packs, with `last` excluded; none for a row beyond the matrix

  __device__ Row(const T* input, T* output, int64_t row, int64_t rows, int64_t cols) {
    begin = Aligned && Line == 16 ? 0 : uint64_t(row * cols) % (Line / sizeof(T));
    end = begin + cols;
    x = input + row * cols - begin;
    y = output + row * cols - begin;
    readable = min(begin + (rows - row) * cols, int64_t(end) + width);
    first = begin / width;
    last = row < rows ? cdiv(end, width) : 0;
  }

  __device__ bool is_whole(Index pack) const { return Aligned || (holds(pack, 0) && holds(pack, width - 1)); }

  __device__ Pack<T> load(Index pack) const {
    if (!Aligned && (pack + 1) * width > readable) {  // the matrix ends inside this pack
      Pack<T> values;
#pragma unroll
      for (int i = 0; i < width; ++i) values.at[i] = x[min(pack * width + i, end - 1)];
      return values;
    }
    return reinterpret_cast<const Pack<T>*>(x)[pack];
  }

  __device__ void load_async(Pack<T>* shared, Index pack) const {
    copy_async<16>(shared, x + pack * width, Aligned ? 16 : min(readable - pack * width, Index(width)) * sizeof(T));
  }

  __device__ Pack<T> masked(Pack<T> values, Index pack) const {
    if (!is_whole(pack)) {
#pragma unroll
      for (int i = 0; i < width; ++i) values.at[i] = holds(pack, i) ? values.at[i] : T(-INFINITY);
    }
    return values;
  }

  template <bool Whole = Aligned>
  __device__ void store(Pack<T> values, Index pack, float peak, float scale) const {
#pragma unroll
    for (T& value : values.at) value = T(fast_exp(float(value) - peak) * scale);
    if (Whole || is_whole(pack)) {
      reinterpret_cast<Pack<T>*>(y)[pack] = values;
    } else {
#pragma unroll
      for (int i = 0; i < width; ++i)
        if (holds(pack, i)) y[pack * width + i] = values.at[i];
    }
  }
};

// Softmax over `count` packs of a row from `start`, held in shared memory. A thread touches only the packs that it
// loaded, so the only barriers are those of `merge`. Warps move whole 128-byte lines, wherever the row begins.
template <int Threads, class T, bool Aligned, class Merge>
__device__ inline void softmax_in_shared(const Row<T, Aligned, 128>& row, int start, int count, Merge merge) {
  extern __shared__ __align__(128) unsigned char shared[];
  Pack<T>* const held = reinterpret_cast<Pack<T>*>(shared) - start;
  const int own = start + threadIdx.x, end = min(start + count, row.last);
  const int first = own < row.first ? own + Threads : own;
  for (int pack = first; pack < end; pack += Threads) row.load_async(&held[pack], pack);
  commit_copies();

  // The partial packs at the row's ends are dealt with apart, which keeps the long loops free of branches.
  const bool has_head = first < end && !row.is_whole(first);
  const bool has_tail = first < end && (end - 1 - first) % Threads == 0 && !row.is_whole(end - 1);
  await_copies<0>();
  if (has_head) held[first] = row.masked(held[first], first);
  if (has_tail) held[end - 1] = row.masked(held[end - 1], end - 1);
  Stats stats;
#pragma unroll 4
  for (int pack = first; pack < end; pack += Threads) stats.add(held[pack]);
  merge(stats);

  const float scale = 1 / stats.sum;
  if (has_head) row.store(held[first], first, stats.peak, scale);
  if (has_tail) row.store(held[end - 1], end - 1, stats.peak, scale);
#pragma unroll 4
  for (int pack = first + has_head * Threads; pack < end - has_tail; pack += Threads)
    row.template store<true>(held[pack], pack, stats.peak, scale);
}
