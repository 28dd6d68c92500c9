// Two ways to add up a tile whose steps of k were shared out. Both add in a fixed order, so every run gives the same
// bits. A quad is a thread's four sums in eight columns.
#pragma once
#include "output.cuh"
#include "tiling.cuh"

template <class S>
__device__ inline uint4 quad_bits(const S* sums) {
  const Pack<S, 4> quad = {{sums[0], sums[1], sums[2], sums[3]}};
  return reinterpret_cast<const uint4&>(quad);
}

template <class S>
__device__ inline void add_quad(S* sums, uint4 bits) {
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += reinterpret_cast<const Pack<S, 4>&>(bits).at[i];
}

// Split k within a cluster. Each block sends every other its share of the columns, into that block's idle stages.
// deliver(sums, col) takes each finished quad. Only the first `warps` warps have rows inside the product.
template <class Shape, class S, class Deliver>
__device__ inline void reduce_in_cluster(const S (&acc)[Shape::tile_n / 2], int warps, Deliver deliver) {
  constexpr int split = Shape::split, quads = Shape::tile_n / 8, share = (quads + split - 1) / split;
  constexpr int threads = 32 * Shape::consumer_warps;
  static_assert(split * share * threads * 16 <= Shape::buffers_at, "partial sums arrive in the stages");
  const int rank = Shape::rank_k(), own_quads = max(0, min(share, quads - rank * share));
  const Barrier received = Ring<Shape>().received();
  uint4* const inbox = reinterpret_cast<uint4*>(shared_memory()) + threadIdx.x;

  if (threadIdx.x == 0) received.arrive_expecting(split * own_quads * warps * 32 * 16);
  cluster_arrive<false>();
  cluster_wait();  // no block reads its stages any more
  if (threadIdx.x >= 32 * warps) return;
#pragma unroll
  for (int i = 0; i < quads; ++i)
    send(quad_bits(acc + 4 * i), i / share, shared_address(inbox + (rank * share + i % share) * threads), received);
  received.wait_for_cluster(0);
#pragma unroll 2
  for (int i = 0; i < own_quads; ++i) {
    S sums[4] = {};
#pragma unroll
    for (int sender = 0; sender < split; ++sender) add_quad(sums, inbox[(sender * share + i) * threads]);
    deliver(sums, 8 * (rank * share + i));
  }
}

// Stream-K passes partial sums through global memory, from a warp to the same warp of a later cluster. Every warp has
// a slot: its quads, then a word that says they are there. The reader clears that word, and a workspace that nothing
// has written is all but certain not to hold the same 64 bits, so no step is needed to clear it first.
template <class Shape>
class Handover {
  static constexpr int quads = Shape::tile_n / 8, slot_size = 32 * (quads + 1);
  static constexpr uint64_t posted = 0x9E3779B97F4A7C15;
  uint4* const slots;

  // ptxas does not hoist a shuffle, so these addresses take no registers in the main loop.
  __device__ uint4* slot(int block) const {
    return slots + (block * Shape::consumer_warps + warp_index()) * slot_size;
  }

 public:
  __device__ Handover(void* workspace) : slots(static_cast<uint4*>(workspace)) {}

  template <class S>
  __device__ void post(const S (&acc)[4 * quads]) const {
    uint4* const to = slot(blockIdx.x);
#pragma unroll
    for (int i = 0; i < quads; ++i) __stcg(to + 32 * i + threadIdx.x % 32, quad_bits(acc + 4 * i));
    __syncwarp();
    if (threadIdx.x % 32 == 0)
      asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(to + 32 * quads), "l"(posted) : "memory");
  }

  template <class S>
  __device__ void collect(S (&acc)[4 * quads], int earlier_workers) const {
#pragma unroll 1
    for (int back = 1; back <= earlier_workers; ++back) {
      uint4* const from = slot(blockIdx.x - back * Shape::cluster);
      uint64_t word;
      do {
        asm volatile("ld.acquire.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(from + 32 * quads) : "memory");
      } while (word != posted);
      __syncwarp();
      if (threadIdx.x % 32 == 0) from[32 * quads] = {};
#pragma unroll
      for (int i = 0; i < quads; ++i) add_quad(acc + 4 * i, __ldcg(from + 32 * i + threadIdx.x % 32));
    }
  }
};
