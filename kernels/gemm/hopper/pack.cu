// Copies an operand into rows that TMA can address, transposing it where wgmma cannot.
#include "row_fragment.cuh"

template <class T, int N, bool Transposed>
__global__ void pack(const T* __restrict__ source, T* __restrict__ packed, int64_t rows, int64_t cols, int64_t pitch) {
  const RowFragment<T, N, Transposed> fragment(source, rows, cols, pitch);
  if (!fragment.exists) return;
  store_run<N>(packed + fragment.row * pitch + fragment.col, [&](int i) { return fragment.at[i]; });
}
