// Where a product goes, and the simplest way there: straight from the registers.
#pragma once
#include "common/hopper.cuh"
#include "recipe.cuh"

// Rounds two sums in one instruction. Left to pair two roundings itself, ptxas may move them ahead of the wait for the
// sums, and then serialises every wgmma.
template <class Out, class S>
__device__ inline Pack<Out, 2> narrowed(S first, S second) {
  if constexpr (sizeof(Out) == 2) {
    uint32_t bits;
    if constexpr (std::is_same_v<Out, __half>) asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
    else asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
    return reinterpret_cast<const Pack<Out, 2>&>(bits);
  } else {
    return {{Out(first), Out(second)}};
  }
}

// The loop makes an m x n product. With swapped operands that is C's transpose. `Aligned` says that the rows of C are
// a multiple of 16 bytes; without that, `map` is not used.
template <class Out, bool Aligned, bool Transposed, bool Accumulate>
struct Output {
  using Element = Out;
  using Pair = Pack<Out, 2>;
  static constexpr bool aligned = Aligned, transposed = Transposed, accumulates = Accumulate;
  static constexpr bool is_paired = Aligned && !Transposed;  // whether two sums move in one instruction
  const CUtensorMap& map;
  Out* c;
  int m, n;

  __device__ int64_t next_row() const { return Transposed ? 1 : n; }
  __device__ int64_t next_col() const { return Transposed ? m : 1; }
  __device__ Out* at(int row, int col) const { return c + row * next_row() + col * next_col(); }

  // Calls visit(i, first, has_second) for each pair of a thread's sums that starts inside the product, with the first
  // one's place in C. The thread's first sum is at (row, col).
  template <int Count, class Visit>
  __device__ void for_each_pair(int row, int col, Visit visit) const {
    Out* quad = at(row, col);
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      Out* const first = quad + row_of(i) * next_row();
      if (row_of(i) < m - row && col_of(i) < n - col)
        visit(i, first, is_paired || col_of(i + 1) < n - col);
      if (i % 4) quad += 8 * next_col();
    }
  }

  // Adds what C holds, if the product accumulates.
  template <class S, int Count>
  __device__ void add_old_values(S (&acc)[Count], int row, int col) const {
    if constexpr (Accumulate) {
      for_each_pair<Count>(row, col, [&](int i, const Out* first, bool has_second) {
        const Pair old = is_paired ? *reinterpret_cast<const Pair*>(first) : Pair{{*first, has_second ? first[next_col()] : Out()}};
        acc[i] += S(old.at[0]);
        acc[i + 1] += S(old.at[1]);
      });
    }
  }

  template <class S, int Count>
  __device__ void store(const S (&acc)[Count], int row, int col) const {
    // Hides the place from the compiler, which would keep every address from add_old_values, and spill them.
    if constexpr (Accumulate && Transposed) asm volatile("" : "+r"(row), "+r"(col));
    for_each_pair<Count>(row, col, [&](int i, Out* first, bool has_second) {
      const Pair pair = narrowed<Out>(acc[i], acc[i + 1]);
      if constexpr (is_paired) {
        *reinterpret_cast<Pair*>(first) = pair;
      } else {
        *first = pair.at[0];
        if (has_second) first[next_col()] = pair.at[1];
      }
    });
  }
};

// Where a thread's first accumulator lies within its warp's 16 rows.
__device__ inline int lane_row() { return threadIdx.x % 32 / 4; }
__device__ inline int lane_col() { return threadIdx.x % 4 * 2; }
