// A block's first TMA load waits for its barriers, and for a tensor map that comes from DRAM too. A thin product is
// bound by the reading of B, so meanwhile the producer's three idle warps ask L2 for the start of B by plain addresses.
#pragma once
#include "tiling.cuh"

// Asks for four steps of each row, of which a block has `Rows`. Under a split, they begin the block's own part of k.
template <class Shape, int Rows>
__device__ inline void give_head_start(const void* b, int rows, int row_bytes) {
  constexpr int steps = 4, threads = 96;
  const int thread = int(threadIdx.x) - (Shape::threads - threads);
  if (thread < 0) return;
  const int step = cdiv<unsigned>(row_bytes, 128) * Shape::rank_k() / Shape::split + thread % steps;
  const int top = blockIdx.x / Shape::split * Rows, end = min(rows, top + Rows);
#pragma unroll
  for (int first = 0; first < Rows; first += threads / steps) {
    const int row = top + first + thread / steps;
    if (row < end && 128 * step < row_bytes)
      prefetch_to_l2(static_cast<const char*>(b) + int64_t(row) * row_bytes + 128 * step);
  }
}
