// The first half of every packing pass: each thread gathers N neighbouring elements of one row of an operand.
#pragma once
#include "common/types.cuh"

// The operand is rows x cols, stored Transposed or not, and read as if padded with zeros to `pitch` columns.
// Launch align(rows, 128) * pitch / N threads.
template <class T, int N, bool Transposed>
struct RowFragment {
  int64_t row, col;
  bool exists;
  T at[N];

  __device__ RowFragment(const T* __restrict__ source, int64_t rows, int64_t cols, int64_t pitch) {
    // Neighbouring threads follow the stored order, so that their reads coalesce.
    constexpr int run = Transposed ? 128 : 1;
    const uint64_t index = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x, fragments = pitch / N;
    row = index / run / fragments * run + index % run;
    col = index / run % fragments * N;
    exists = row < rows;
    const T* from = source + (Transposed ? col * rows + row : row * cols + col);
    using Vector = Pack<T>;
    if (!Transposed && exists && col + N <= cols && cols % Vector::size == 0) {
#pragma unroll
      for (int i = 0; i < N; i += Vector::size) {
        const Vector vector = *reinterpret_cast<const Vector*>(from + i);
#pragma unroll
        for (int j = 0; j < Vector::size; ++j) at[i + j] = vector.at[j];
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) at[i] = exists && col + i < cols ? from[Transposed ? i * rows : i] : T{};
    }
  }
};

// Stores value(0) to value(N - 1), in instructions as wide as there are.
template <int N, class T, class Value>
__device__ inline void store_run(T* to, Value value) {
  using Vector = Pack<T, (N * sizeof(T) < 16 ? N : 16 / sizeof(T))>;
#pragma unroll
  for (int i = 0; i < N; i += Vector::size) {
    Vector vector;
#pragma unroll
    for (int j = 0; j < Vector::size; ++j) vector.at[j] = value(i + j);
    *reinterpret_cast<Vector*>(to + i) = vector;
  }
}
