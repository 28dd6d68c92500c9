// Copies an operand into rows that TMA can address, transposing it where wgmma cannot.
#include "piece.cuh"

template <class T, int N, bool Transposed>
__global__ void pack(const T* __restrict__ source, T* __restrict__ packed, int64_t rows, int64_t cols, int64_t pitch) {
  const Piece<T, N, Transposed> piece(source, rows, cols, pitch);
  if (piece.exists) store_run<N>(packed + piece.row * pitch + piece.col, [&](int i) { return piece.at[i]; });
}
