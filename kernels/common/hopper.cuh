// Hopper's clusters, barriers and tensor copies (TMA). Shared memory is named by its 32-bit address.
#pragma once
#include <cuda.h>
#include <stdint.h>

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The same place in the shared memory of another block of the cluster.
__device__ inline uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Threads that have exited count as arrived. Only a releasing arrival publishes the thread's writes.
template <bool Release>
__device__ inline void cluster_arrive() {
  if constexpr (Release) asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  else asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// An mbarrier: its phase flips when all its arrivals, and all the bytes announced to it, have come.
struct Barrier {
  uint32_t address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  __device__ static void publish_inits() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  __device__ void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  __device__ void arrive_in(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  __device__ void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address), "r"(parity) : "memory");
  }
  // Whether `wait` would return at once.
  __device__ bool has_flipped(int parity) const {
    int flipped;
    asm volatile(
        "{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2; selp.b32 %0, 1, 0, done; }"
        : "=r"(flipped) : "r"(address), "r"(parity) : "memory");
    return flipped;
  }
  // Waits for what other blocks of the cluster `send`, whose writes are released at the cluster's scope.
  __device__ void wait_for_cluster(int parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address), "r"(parity) : "memory");
  }
};

__device__ inline void prefetch(const CUtensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

__device__ inline void prefetch_to_l2(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// True in one lane of the warp. Unlike a test of the lane's number, it lets the compiler issue TMA without a loop.
__device__ inline bool elect_one() {
  int elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, ~0; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected;
}

// Writes to another block of the cluster, and counts the bytes at that block's barrier.
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0  // which has no st.async
template <class T>
__device__ inline void send(T value, int rank, uint32_t to, Barrier arrival) {
  *static_cast<T*>(__cluster_map_shared_rank(__cvta_shared_to_generic(to), rank)) = value;
  asm volatile("fence.acq_rel.cluster; mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%0], %1;" ::"r"(
                   in_block(arrival.address, rank)), "n"(sizeof value) : "memory");
}
#else
__device__ inline void send(float2 value, int rank, uint32_t to, Barrier arrival) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::"r"(
                   in_block(to, rank)), "f"(value.x), "f"(value.y), "r"(in_block(arrival.address, rank)) : "memory");
}
__device__ inline void send(uint4 value, int rank, uint32_t to, Barrier arrival) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   in_block(to, rank)), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w),
               "r"(in_block(arrival.address, rank)) : "memory");
}
#endif

// Out of range, a load gives zeros and a store does nothing. A multicast lands in every block of the mask.
template <bool Multicast>
__device__ inline void tma_load(uint32_t to, const CUtensorMap& map, int row, int col, Barrier full, uint16_t mask) {
  if constexpr (Multicast)
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to), "l"(&map), "r"(col), "r"(row), "r"(full.address), "h"(mask)
        : "memory");
  else
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::
            "r"(to), "l"(&map), "r"(col), "r"(row), "r"(full.address) : "memory");
}

__device__ inline void tma_store(const CUtensorMap& map, int row, int col, uint32_t from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
               "cp.async.bulk.commit_group;" ::"l"(&map), "r"(col), "r"(row), "r"(from) : "memory");
}

// Waits until at most Pending of this thread's stores still read shared memory.
template <int Pending>
__device__ inline void await_tma_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Makes this thread's writes to shared memory visible to TMA.
__device__ inline void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int Registers>
__device__ inline void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers)); }
template <int Registers>
__device__ inline void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers)); }
