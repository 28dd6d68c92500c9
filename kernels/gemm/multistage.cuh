// The main loop of the portable products: tiles travel from global memory through a ring of stages in shared memory
// into two sets of registers, each level loading ahead while the next is in use.
#pragma once
#include "common/async_copy.cuh"

// Rows x Cols of a row-major matrix. To spread a column over the banks, the units of Swizzle bytes in every 128 are
// permuted by row. Swizzle = 0 pads the rows instead, which suits single elements but slows wide copies.
template <class T, int Rows, int Cols, int Swizzle>
struct alignas(128) Tile {
  T elements[Rows][Swizzle ? Cols : Cols + 16 / sizeof(T)];

  __device__ T& at(unsigned row, unsigned col) {
    if constexpr (Swizzle) {
      constexpr unsigned bytes = Cols * sizeof(T) < 128 ? Cols * sizeof(T) : 128;
      col ^= row / (128 / bytes) % (bytes / Swizzle) * (Swizzle / sizeof(T));
    }
    return elements[row][col];
  }

  // Copies from (top, left), Vector elements at a time, with zeros beyond the matrix's edges.
  // Transposed, the matrix holds the tile's columns as its rows.
  template <int Threads, int Vector, bool Transposed = false>
  __device__ void copy(const T* matrix, int64_t rows, int64_t cols, int64_t top, int64_t left) {
    constexpr int height = Transposed ? Cols : Rows, width = Transposed ? Rows : Cols;
    constexpr int across = width / Vector < Threads ? width / Vector : Threads, down = Threads / across;
    static_assert(height % down == 0 && (!Transposed || Vector == 1));
    const int row = threadIdx.x / across, col = threadIdx.x % across * Vector;
    const T* const first = matrix + (top + row) * cols + left + col;
    const int rows_left = max(min(rows - top, int64_t(height)), int64_t(0)) - row;
    const int cols_left = max(min(cols - left, int64_t(width)), int64_t(0)) - col;
    // Unrolled whole, the many addresses of a narrow copy would push sums out of the registers.
    constexpr int unrolled = Vector * sizeof(T) == 16 || height / down <= 4 ? height : 2;
#pragma unroll unrolled
    for (int i = 0; i < height; i += down)
#pragma unroll
      for (int j = 0; j < width; j += across * Vector)
        copy_async<Vector * sizeof(T)>(Transposed ? &at(col + j, row + i) : &at(row + i, col + j), first + i * cols + j,
                                       i < rows_left && j < cols_left ? Vector * sizeof(T) : 0);
  }
};

// The corner of this block's tile of C. Blocks go down bands of eight tiles, so that neighbours share operands in L2.
struct Corner {
  int64_t top, left;

  __device__ Corner(int64_t m, int64_t n, int tile_m, int tile_n) {
    const unsigned down = cdiv(m, tile_m), across = cdiv(n, tile_n);
    const unsigned band = blockIdx.x / across / 8 * 8, within = blockIdx.x - band * across;
    const unsigned height = min(8u, down - band);
    top = int64_t(band + within % height) * tile_m, left = int64_t(within / height) * tile_n;
  }
};

// copy_a(stage, step) and copy_b start to fill a stage; fetch(fragments, stage, slice) reads a slice of it.
template <class Stage, class Fragments, int Stages, int Slices, class CopyA, class CopyB, class Fetch, class Multiply>
__device__ inline void multistage(int steps, CopyA copy_a, CopyB copy_b, Fetch fetch, Multiply multiply) {
  static_assert(Stages >= 2 && Slices % 2 == 0);
  extern __shared__ __align__(128) unsigned char shared[];
  Stage* const stages = reinterpret_cast<Stage*>(shared);
  // Steps beyond the end copy nothing but zeros, and keep the count of pending groups right.
  for (int step = 0; step < Stages - 1; ++step) copy_a(stages[step], step), copy_b(stages[step], step), commit_copies();
  await_copies<Stages - 2>();
  __syncthreads();

  Fragments fragments[2];
  fetch(fragments[0], stages[0], 0);
  for (int step = 0, reading = 0, spare = Stages - 1; step < steps; ++step) {
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) {
      if (slice == Slices - 1) {  // the last slice is in registers, so the barrier hides behind its arithmetic
        await_copies<Stages - 2>();
        __syncthreads();
        spare = reading, reading = reading + 1 == Stages ? 0 : reading + 1;
      }
      fetch(fragments[(slice + 1) % 2], stages[reading], (slice + 1) % Slices);
      if (slice == 0) copy_a(stages[spare], step + Stages - 1);
      if (slice == Slices - 2) copy_b(stages[spare], step + Stages - 1), commit_copies();
      multiply(fragments[slice % 2]);
    }
  }
  await_copies<0>();
}

// Writes Count neighbouring sums to C, together where its rows are aligned for that.
template <int Count, bool Accumulate, class T, class S>
__device__ inline void store_sums(T* c, int64_t m, int64_t n, int64_t row, int64_t col, const S* sums) {
  if (row >= m || col >= n) return;
  T* const to = c + row * n + col;
  if (n % Count == 0) {
    Pack<T, Count> values;
    if (Accumulate) values = *reinterpret_cast<Pack<T, Count>*>(to);
#pragma unroll
    for (int i = 0; i < Count; ++i) values.at[i] = T(Accumulate ? sums[i] + S(values.at[i]) : sums[i]);
    *reinterpret_cast<Pack<T, Count>*>(to) = values;
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i)
      if (col + i < n) to[i] = T(Accumulate ? sums[i] + S(to[i]) : sums[i]);
  }
}
