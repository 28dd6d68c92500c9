// Adds shared memory: a block holds a whole row there, and asks for all of it before it waits for any.
#include "row.cuh"

template <class T, int Threads, bool Aligned>
__global__ void __launch_bounds__(Threads)
block_softmax(const T* __restrict__ x, T* __restrict__ y, int64_t rows, int64_t cols) {
  const Row<T, Aligned, 128> row(x, y, blockIdx.x, rows, cols);
  softmax_in_shared<Threads>(row, 0, row.last, [](Stats& stats) { stats.merge_block<Threads>(); });
}
