// How a Hopper product is cut into tiles, which block takes which, and how its shared memory is laid out.
#pragma once
#include "common/hopper.cuh"
#include "common/types.cuh"

// A block makes TileM x TileN of C. A cluster is either ClusterM x ClusterN neighbouring tiles that share their
// loads, or Split blocks that share one tile's k. A stage holds 128 bytes of k for every row of both operands.
template <int TileM, int TileN, int Stages, int ClusterM, int ClusterN, int Split>
struct Tiling {
  static constexpr int tile_m = TileM, tile_n = TileN, stages = Stages;
  static constexpr int cluster_m = ClusterM, cluster_n = ClusterN, split = Split;
  static constexpr int multicast = ClusterM * ClusterN;  // the blocks that share their loads
  static constexpr int cluster = multicast * Split;
  static constexpr int consumer_warps = TileM / 16;  // each multiplies 16 rows; one more warpgroup is the producer
  static constexpr int threads = 32 * consumer_warps + 128;

  // The stages come first, then two output chunks for each warp, then two barriers for each stage.
  static constexpr int a_bytes = TileM * 128, stage_bytes = a_bytes + TileN * 128, chunk_bytes = 16 * 128;
  static constexpr int chunks_at = Stages * stage_bytes;
  static constexpr int barriers_at = chunks_at + consumer_warps * 2 * chunk_bytes;
  static constexpr int shared_bytes = barriers_at + 16 * Stages;

  static_assert(TileM == 64 || TileM == 128, "one or two warpgroups multiply");
  static_assert(Split == 1 || multicast == 1, "a cluster shares either loads or k");
  static_assert(TileM * TileN * 4 <= chunks_at, "the last tile's accumulators leave through the stages");
#ifdef LAUNCH_SHARED_BYTES  // what geometry.py worked out for the launch
  static_assert(threads == LAUNCH_THREADS, "geometry.py and tiling.cuh disagree on the threads");
  static_assert(shared_bytes == LAUNCH_SHARED_BYTES, "geometry.py and tiling.cuh disagree on the shared memory");
#endif

  // Blocks are persistent: each cluster takes every n-th group of tiles. The order walks bands of 2048 rows back and
  // forth, so that the tiles in flight form a square and find their operands in L2. work(top, left, is_last).
  template <class Work>
  __device__ static void for_each_tile(int m, int n, Work work) {
    constexpr unsigned band = 2048 / (TileM * ClusterM);
    const unsigned down = cdiv<unsigned>(m, TileM * ClusterM), across = cdiv<unsigned>(n, TileN * ClusterN);
    for (unsigned index = blockIdx.x / cluster; index < down * across; index += gridDim.x / cluster) {
      const unsigned which = index / (band * across), within = index % (band * across);
      const unsigned height = min(band, down - which * band);
      const unsigned row = which * band + within % height, col = within / height;
      const int top = (row * ClusterM + rank_m()) * TileM;
      const int left = ((which % 2 ? across - 1 - col : col) * ClusterN + rank_n()) * TileN;
      work(top, left, index + gridDim.x / cluster >= down * across);
      if (Split > 1) break;  // a split has a cluster for every tile
    }
  }

  __device__ static void sync_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(32 * consumer_warps) : "memory"); }
  __device__ static int rank_m() { return blockIdx.x % ClusterM; }
  __device__ static int rank_n() { return blockIdx.x / ClusterM % ClusterN; }
  __device__ static int rank_k() { return blockIdx.x % Split; }
};

// A place in the ring of stages. TMA signals `full`; the warps that have read the stage signal `empty`.
template <class Shape>
struct Ring {
  uint32_t base;
  int stage = 0, parity = 0;

  __device__ uint32_t a() const { return base + stage * Shape::stage_bytes; }
  __device__ uint32_t b() const { return a() + Shape::a_bytes; }
  __device__ Barrier full() const { return {base + Shape::barriers_at + 16 * stage}; }
  __device__ Barrier empty() const { return {full().address + 8}; }
  __device__ void advance() {
    if (++stage == Shape::stages) {
      stage = 0;
      parity ^= 1;
    }
  }
};
