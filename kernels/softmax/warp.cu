// Adds reading each row once: a short row stays in the registers of a few lanes, which combine by shuffles.
#include "row.cuh"

template <class T, int Lanes, int Packs, bool Aligned>
__global__ void warp_softmax(const T* __restrict__ x, T* __restrict__ y, int64_t rows, int64_t cols) {
  const Row<T, Aligned, 16> row(x, y, (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) / Lanes, rows, cols);
  const auto for_each_pack = [&](auto work) {
#pragma unroll
    for (int i = 0; i < Packs; ++i)
      if (const int pack = i * Lanes + threadIdx.x % Lanes; pack < row.last) work(i, pack);
  };
  Pack<T> held[Packs];
  Stats stats;
  for_each_pack([&](int i, int pack) { held[i] = row.load(pack); });
  for_each_pack([&](int i, int pack) { stats.add(row.masked(held[i], pack)); });
  stats.merge_lanes<Lanes>();
  const float scale = 1 / stats.sum;
  for_each_pack([&](int i, int pack) { row.store(held[i], pack, stats.peak, scale); });
}
