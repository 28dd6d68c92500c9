// Adds Hopper: TMA loads tiles on its own, and whole warpgroups multiply straight from shared memory.
// hopper/ holds the machinery, which limb_gemm and split_gemm share.
#include "hopper/main_loop.cuh"

template <class T, class Out, bool BRowMajor, bool StoreByTma, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
wgmma_gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
           const __grid_constant__ CUtensorMap c_map, Out* c, int m, int n, int k) {
  hopper_gemm<Tiling<Tiles...>>(a, b, Output<Out, StoreByTma>{c_map, c, m, n}, k, Plain<T, BRowMajor>{});
}
