// A block's first TMA load waits for its barriers, and for a tensor map that comes from DRAM too. Meanwhile the
// producer's three idle warps ask L2 for the start of the operands, by plain addresses.
#pragma once
#include "tiling.cuh"

enum class HeadStart { none, own_rows_of_b, first_wave };  // geometry.py numbers them alike

constexpr int idle_threads = 96;  // the last of a block

// Under a split, a block begins partway along k.
template <class Shape>
__device__ inline int own_first_step(int row_bytes) { return cdiv<unsigned>(row_bytes, 128) * Shape::rank_k() / Shape::split; }

// A thin product is bound by the reading of B. A block has `Rows` of that to itself, and asks for four steps of each.
template <class Shape, int Rows>
__device__ inline void ask_for_own_rows(const void* b, int rows, int row_bytes) {
  constexpr int steps = 4;
  const int thread = int(threadIdx.x) - (Shape::threads - idle_threads);
  if (thread < 0) return;
  const int step = own_first_step<Shape>(row_bytes) + thread % steps;
  const int top = blockIdx.x / Shape::split * Rows, end = min(rows, top + Rows);
#pragma unroll
  for (int first = 0; first < Rows; first += idle_threads / steps) {
    const int row = top + first + thread / steps;
    if (row < end && 128 * step < row_bytes)
      prefetch_to_l2(static_cast<const char*>(b) + int64_t(row) * row_bytes + 128 * step);
  }
}

// In other products many blocks need each row. They share out one step of the rows that the first wave of tiles reads.
template <class Shape>
__device__ inline void ask_for_first_wave(const void* a, int a_rows, const void* b, int b_rows, int row_bytes) {
  const int thread = int(threadIdx.x) - (Shape::threads - idle_threads);
  if (thread < 0) return;
  const int step = own_first_step<Shape>(row_bytes), tiles = gridDim.x / Shape::split;
#pragma unroll 1
  for (int row = blockIdx.x / Shape::split + thread * tiles; row < a_rows + b_rows; row += idle_threads * tiles) {
    const char* first = row < a_rows ? static_cast<const char*>(a) + int64_t(row) * row_bytes
                                     : static_cast<const char*>(b) + int64_t(row - a_rows) * row_bytes;
    if (128 * step < row_bytes) prefetch_to_l2(first + 128 * step);
  }
}
