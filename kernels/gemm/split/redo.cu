// Adds to C, in plain fp32, the elements that the guard marked. A block of 256 threads takes one cell.
#include "ledger.cuh"

template <bool BRowMajor>
struct Operands {
  const float *a, *b;
  int m, n, k;

  __device__ float from_a(int row, int depth) const { return row < m && depth < k ? a[int64_t(row) * k + depth] : 0; }
  __device__ float from_b(int col, int depth) const {
    return col < n && depth < k ? b[BRowMajor ? int64_t(depth) * n + col : int64_t(col) * k + depth] : 0;
  }
};

// For a few marks: the whole block makes one element. Thread 0 gets it.
template <class Source>
__device__ float dot_product(const Source& source, int row, int col) {
  __shared__ float of_warps[8];
  float sum = 0;
#pragma unroll 8
  for (int depth = threadIdx.x; depth < source.k; depth += 256) sum += source.from_a(row, depth) * source.from_b(col, depth);
  for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  __syncthreads();  // the last element has been read
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
  __syncthreads();
  for (int warp = 1; warp < 8; ++warp) sum += of_warps[warp];
  return sum;
}

// For many: the block makes the whole cell, and each thread 4 x 4 of it.
template <bool BRowMajor>
__device__ void cell_product(const Operands<BRowMajor>& source, int top, int left, float (&sums)[4][4]) {
  constexpr int depth = 32;
  __shared__ __align__(16) float a_tile[depth][cell_side + 4], b_tile[depth][cell_side + 4];
  for (int start = 0; start < source.k; start += depth) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < depth * cell_side; i += 256) {
      const int index = i + threadIdx.x;
      const int b_depth = BRowMajor ? index / cell_side : index % depth, col = BRowMajor ? index % cell_side : index / depth;
      a_tile[index % depth][index / depth] = source.from_a(top + index / depth, start + index % depth);
      b_tile[b_depth][col] = source.from_b(left + col, start + b_depth);
    }
    __syncthreads();
#pragma unroll 8
    for (int i = 0; i < depth; ++i) {
      const auto rows = reinterpret_cast<const Pack<float>*>(a_tile[i])[threadIdx.x / 16];
      const auto cols = reinterpret_cast<const Pack<float>*>(b_tile[i])[threadIdx.x % 16];
#pragma unroll
      for (int j = 0; j < 16; ++j) sums[j / 4][j % 4] += rows.at[j / 4] * cols.at[j % 4];
    }
  }
}

template <bool BRowMajor>
__global__ void __launch_bounds__(256) redo(const float* a, const float* b, float* c, void* ledger, int m, int n, int k) {
  constexpr int few = 48;  // dot products that take about as long as a cell
  await_prerequisites();
  const Cell& cell = Ledger(ledger, m, n).cells[blockIdx.x];
  if (cell.count == 0) return;
  const Operands<BRowMajor> source = {a, b, m, n, k};
  const int top = blockIdx.x / cdiv(n, cell_side) * cell_side, left = blockIdx.x % cdiv(n, cell_side) * cell_side;
  c += int64_t(top) * n + left;
  if (cell.count <= few) {
    for (int row = 0; row < cell_side; ++row)
      for (uint64_t marks = cell.marks[row]; marks; marks &= marks - 1) {
        const int col = __ffsll(marks) - 1;
        const float sum = dot_product(source, top + row, left + col);
        if (threadIdx.x == 0) c[int64_t(row) * n + col] += sum;
      }
  } else {
    float sums[4][4] = {};
    cell_product(source, top, left, sums);
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const int row = threadIdx.x / 16 * 4 + j / 4, col = threadIdx.x % 16 * 4 + j % 4;
      if (cell.marks[row] >> col & 1) c[int64_t(row) * n + col] += sums[j / 4][j % 4];
    }
  }
}
