// Adds clusters: several blocks each hold a part of a long row, and post their statistics into each other's shared
// memory. Small parts let many blocks share an SM, so that some load while others store.
#include "common/hopper.cuh"
#include "row.cuh"

template <class T, int Threads, int Blocks, bool Aligned>
__global__ void __launch_bounds__(Threads) __cluster_dims__(Blocks)
cluster_softmax(const T* __restrict__ x, T* __restrict__ y, int64_t rows, int64_t cols, int part) {
  static_assert(Blocks > 1, "st.async is undefined in a cluster of one");
  __shared__ float2 posted[Blocks];
  __shared__ uint64_t barrier;
  const Barrier all_posted{shared_address(&barrier)};
  if (threadIdx.x == 0) all_posted.init(1), all_posted.arrive_expecting(sizeof posted), Barrier::publish_inits();
  cluster_arrive<false>();

  const Row<T, Aligned, 128> row(x, y, blockIdx.x / Blocks, rows, cols);
  const int rank = blockIdx.x % Blocks, lane = threadIdx.x % 32;
  softmax_in_shared<Threads>(row, rank * part, part, [&](Stats& stats) {
    stats.merge_block<Threads>();
    cluster_wait();  // until every block's barrier exists
    if (threadIdx.x < Blocks) send(float2{stats.peak, stats.sum}, lane, shared_address(posted + rank), all_posted);
    all_posted.wait_for_cluster(0);
    stats = lane < Blocks ? Stats{posted[lane].x, posted[lane].y} : Stats{};
    stats.merge_lanes();
  });
}
