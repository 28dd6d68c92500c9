// The shape of a block's tile, and what follows from it: the block's threads, registers and shared memory.
#pragma once
#include "common/hopper.cuh"
#include "scheduler.cuh"

// A block makes TileM x TileN of the product. A cluster is either ClusterM x ClusterN neighbouring tiles that share
// their loads, or Split blocks that share one tile's k. A stage holds 128 bytes of k for every row of both operands.
template <int TileM, int TileN, int Stages, int ClusterM, int ClusterN, int Split, int ScheduleNumber = 0,
          int OrderNumber = 0, bool Trims = false>
struct Tiling {
  static constexpr int tile_m = TileM, tile_n = TileN, stages = Stages;
  static constexpr int cluster_m = ClusterM, cluster_n = ClusterN, split = Split;
  static constexpr int multicast = ClusterM * ClusterN;  // the blocks that share their loads
  static constexpr int cluster = multicast * Split;
  static constexpr Schedule schedule = Schedule(ScheduleNumber);
  static constexpr bool one_tile = schedule == Schedule::one_tile || Split > 1;
  static constexpr bool trims = Trims;  // whether tiles at the edge load only their rows inside the operand

  // A consumer warpgroup multiplies 64 rows. One more warpgroup is the producer.
  static constexpr int warpgroups = TileM / 64, consumer_warps = 4 * warpgroups;
  static constexpr int threads = 128 * (warpgroups + 1);
  static constexpr int consumer_registers = warpgroups <= 2 ? 232 : warpgroups == 3 ? 160 : 112;
  static constexpr int producer_registers = warpgroups <= 2 ? 40 : 32;

  // The stages come first and two barriers for each stage last. Between them lie each warp's buffers for chunks of
  // output. A block with one tile sends that through its stages, and keeps only room for one more barrier.
  static constexpr int a_bytes = TileM * 128, stage_bytes = a_bytes + TileN * 128, chunk_bytes = 16 * 128;
  static constexpr int buffers_at = Stages * stage_bytes;
  static constexpr bool has_room = buffers_at + consumer_warps * 2 * chunk_bytes + 16 * Stages <= 227 * 1024;
  static constexpr int buffers = schedule == Schedule::one_tile ? 0 : has_room ? 2 : 1;
  static constexpr int buffer_bytes = buffers ? consumer_warps * buffers * chunk_bytes : 16;
  static constexpr int barriers_at = buffers_at + buffer_bytes;
  static constexpr int shared_bytes = barriers_at + 16 * Stages;

  static_assert(TileM % 64 == 0 && TileM <= 256, "one to four warpgroups multiply");
  static_assert(Split == 1 || multicast == 1, "a cluster shares either loads or k");
#ifdef LAUNCH_SHARED_BYTES  // what geometry.py worked out for the launch
  static_assert(threads == LAUNCH_THREADS, "geometry.py and tiling.cuh disagree on the threads");
  static_assert(shared_bytes == LAUNCH_SHARED_BYTES, "geometry.py and tiling.cuh disagree on the shared memory");
#endif

  __device__ static TileGrid grid(int m, int n, int steps, int layers = 1) {
    return {cdiv<unsigned>(m, TileM * ClusterM), cdiv<unsigned>(n, TileN * ClusterN), unsigned(layers), unsigned(steps)};
  }

  template <class Do>
  __device__ static void for_each_work(const TileGrid& grid, Do work) {
    constexpr unsigned band = 2048 / (TileM * ClusterM);
    if constexpr (one_tile) run_one_tile<cluster, Split, Order(OrderNumber)>(grid, work);
    else if constexpr (schedule == Schedule::stream_k) run_stream_k<cluster, band>(grid, work);
    else run_persistent<cluster, band>(grid, work);
  }

  __device__ static int top(const Work& work) { return (work.row * ClusterM + rank_m()) * TileM; }
  __device__ static int left(const Work& work) { return (work.col * ClusterN + rank_n()) * TileN; }
  __device__ static int rank_m() { return blockIdx.x % ClusterM; }
  __device__ static int rank_n() { return blockIdx.x / ClusterM % ClusterN; }
  __device__ static int rank_k() { return blockIdx.x % Split; }
  // A barrier of the consumer warps, at which some wait and the others only arrive.
  __device__ static void await_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(32 * consumer_warps) : "memory"); }
  __device__ static void signal_consumers() { asm volatile("bar.arrive 1, %0;" ::"n"(32 * consumer_warps) : "memory"); }
};

// The shuffle tells the compiler that the index is the same in all lanes.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

__device__ inline unsigned char* shared_memory() {
  extern __shared__ __align__(1024) unsigned char hopper_shared[];
  return hopper_shared;
}

// A place in the ring of stages. TMA signals `full`; the warps that have read the stage signal `empty`.
template <class Shape>
struct Ring {
  uint32_t base = shared_address(shared_memory());
  int stage = 0, parity = 0;

  __device__ uint32_t a() const { return base + stage * Shape::stage_bytes; }
  __device__ uint32_t b() const { return a() + Shape::a_bytes; }
  __device__ Barrier full() const { return {base + Shape::barriers_at + 16 * stage}; }
  __device__ Barrier empty() const { return {full().address + 8}; }
  // Counts the partial sums that a split block receives. Such a block has no use for its buffers.
  __device__ Barrier received() const { return {base + Shape::buffers_at}; }
  __device__ void advance(int by = 1) {
    if ((stage += by) >= Shape::stages) {
      stage -= Shape::stages;
      parity ^= 1;
    }
  }
};

// A work that has been multiplied, with the place in the ring after its last step.
template <class Shape>
struct FinishedWork : Work {
  Ring<Shape> ring;
};
