// Adds rows of any length on any card. What fits in shared memory is read once; the rest streams through the running
// statistics, and is read again backwards, while the most recent of it is still in L2.
#include "row.cuh"

template <class T, int Threads, bool Aligned>
__global__ void __launch_bounds__(Threads, 1)
online_softmax(const T* __restrict__ x, T* __restrict__ y, int64_t rows, int64_t cols, int room) {
  extern __shared__ __align__(128) unsigned char shared[];
  Pack<T>* const held = reinterpret_cast<Pack<T>*>(shared);
  const Row<T, Aligned, 16, int64_t> row(x, y, blockIdx.x, rows, cols);
  const int kept = min(row.last, int64_t(room));
  for (int pack = threadIdx.x; pack < kept; pack += Threads) row.load_async(&held[pack], pack);
  commit_copies();

  // Several loads at a time, or too few bytes would be in flight.
  constexpr int loads = 8;
  const int64_t batches = cdiv(row.last - kept, loads * Threads);
  const auto stream = [&](int64_t batch, auto work) {
    const int64_t first = kept + batch * loads * Threads + threadIdx.x;
    Pack<T> values[loads];
#pragma unroll
    for (int i = 0; i < loads; ++i) values[i] = row.load(min(first + i * Threads, row.last - 1));
#pragma unroll
    for (int i = 0; i < loads; ++i)
      if (first + i * Threads < row.last) work(values[i], first + i * Threads);
  };

  Stats stats;
  const auto add = [&](Pack<T> values, int64_t pack) { stats.add(row.masked(values, pack)); };
  for (int64_t batch = 0; batch < batches; ++batch) stream(batch, add);
  await_copies<0>();
  for (int pack = threadIdx.x; pack < kept; pack += Threads) add(held[pack], pack);
  stats.merge_block<Threads>();

  const float scale = 1 / stats.sum;
  const auto store = [&](Pack<T> values, int64_t pack) { row.store(values, pack, stats.peak, scale); };
  for (int64_t batch = batches - 1; batch >= 0; --batch) stream(batch, store);
  for (int pack = threadIdx.x; pack < kept; pack += Threads) store(held[pack], pack);
}
