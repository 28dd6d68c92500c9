// Copies an operand into rows that TMA can address, transposing it where wgmma cannot.
#include "common/dependent.cuh"
#include "row_fragment.cuh"

template <class T, int N, bool Transposed>
__global__ void pack(const T* __restrict__ source, T* __restrict__ packed, int64_t rows, int64_t cols, int64_t pitch) {
  launch_dependents();
  const RowFragment<T, N, Transposed> fragment(source, rows, cols, pitch);
  if (fragment.exists)
    store_run<N>(packed + fragment.row * pitch + fragment.col, [&](int i) { return fragment.at[i]; });
  // The two operands are packed side by side. Only the last block waits, so that this step ends after the other.
  if (blockIdx.x == gridDim.x - 1) await_prerequisites();
}
