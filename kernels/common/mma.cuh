// The warp-wide tensor core instructions of sm_80 and later.
#pragma once
#include "common/types.cuh"

struct __half;

// Four matrices of 8 rows by 16 bytes. Each lane gives the address of one of their 32 rows.
template <bool Transpose>
__device__ inline void load_matrices(uint32_t (&to)[4], const void* row) {
  const uint32_t from = __cvta_generic_to_shared(row);
#define LDMATRIX(option)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from))
  if constexpr (Transpose) LDMATRIX(".trans");
  else LDMATRIX("");
#undef LDMATRIX
}

// Adds a 16 x 8 product, over 32 bytes of k, to d. A float stands for tf32, whose last 13 bits are ignored.
template <class T>
__device__ inline void mma(float (&d)[4], const uint32_t (&a)[4], const uint32_t* b) {
#define MMA(shape, type)                                                          \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32"     \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                   \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, float>) MMA("m16n8k8", "tf32");
  else if constexpr (std::is_same_v<T, __half>) MMA("m16n8k16", "f16");
  else MMA("m16n8k16", "bf16");
#undef MMA
}
