// The second step of a split product: adds the blocks' partial sums, always in the same order.
#include "common/dependent.cuh"
#include "common/types.cuh"

// A thread makes Width neighbouring elements of the `count` in C.
template <class T, class Partial, int Width, bool Accumulate>
__global__ void __launch_bounds__(128, 1)
add_partials(const Partial* partials, T* c, int64_t count, int parts) {
  using S = Sum<Partial>;
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x, packs = count / Width;
  await_prerequisites();
  if (index >= packs) return;

  // All the loads of a batch are in flight before the first is added. The 1 in the launch bounds keeps ptxas from
  // undoing that to save registers.
  constexpr int batch = 16;
  const auto* const own = reinterpret_cast<const Pack<Partial, Width>*>(partials) + index;
  S sums[Width] = {};
  for (int first = 0; first < parts; first += batch) {
    Pack<Partial, Width> held[batch] = {};
#pragma unroll
    for (int i = 0; i < batch; ++i)
      if (first + i < parts) held[i] = own[(first + i) * packs];
#pragma unroll
    for (int i = 0; i < batch; ++i)
#pragma unroll
      for (int j = 0; j < Width; ++j) sums[j] += S(held[i].at[j]);
  }

  Pack<T, Width>& to = reinterpret_cast<Pack<T, Width>*>(c)[index];
  Pack<T, Width> values;
  if (Accumulate) values = to;
#pragma unroll
  for (int j = 0; j < Width; ++j) values.at[j] = T(Accumulate ? sums[j] + S(values.at[j]) : sums[j]);
  to = values;
}
