// Copies from global to shared memory that bypass registers. Before sm_80, and on the CPU, they are ordinary copies.
#pragma once
#include "common/types.cuh"

// Reads the first `valid` of Bytes, and fills the rest with zeros.
template <int Bytes>
__device__ inline void copy_async(void* shared, const void* global, int valid) {
#if __CUDA_ARCH__ >= 800
  const uint32_t to = __cvta_generic_to_shared(shared);
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(valid) : "memory");
    return;
  } else if constexpr (Bytes >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global), "n"(Bytes), "r"(valid)
                 : "memory");
    return;
  }
#endif
  using Piece = Pack<uint16_t, Bytes / 2>;
  Piece piece = {};
  if (valid == Bytes) piece = *static_cast<const Piece*>(global);
  else
#pragma unroll
    for (int i = 0; i < Piece::size; ++i)
      if (2 * i < valid) piece.at[i] = static_cast<const uint16_t*>(global)[i];
  *static_cast<Piece*>(shared) = piece;
}

__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most Pending of this thread's groups are still in flight.
template <int Pending>
__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}
