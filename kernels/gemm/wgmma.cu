// Adds Hopper: TMA loads tiles on its own, and whole warpgroups multiply straight from shared memory.
// hopper/ holds the machinery, which limb_gemm, split_gemm and modular_gemm share.
#include "hopper/epilogue.cuh"
#include "hopper/head_start.cuh"

// wgmma takes rows in steps of 64 and columns in steps of 8. With Swap, the loop makes C's transpose from B and A, so
// that a small or ragged m gets the fine steps.
template <class T, class Out, bool BRowMajor, bool Aligned, bool Swap, bool Accumulate, int HeadStartNumber, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
wgmma_gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
           const __grid_constant__ CUtensorMap c_map, Out* c, void* partials, int m, int n, int k,
           const T* plain_a, const T* plain_b, int wave_m, int wave_n,
           const __grid_constant__ EdgeMap<Tiling<Tiles...>> a_edge,
           const __grid_constant__ EdgeMap<Tiling<Tiles...>> b_edge) {
  using Shape = Tiling<Tiles...>;
  if constexpr (HeadStart(HeadStartNumber) == HeadStart::own_rows_of_b)
    ask_for_own_rows<Shape, Swap ? Shape::tile_m : Shape::tile_n>(plain_b, n, k * sizeof(T));
  if constexpr (HeadStart(HeadStartNumber) == HeadStart::first_wave)
    ask_for_first_wave<Shape>(plain_a, wave_m, plain_b, wave_n, k * sizeof(T));
  const Output<Out, Aligned, Swap, Accumulate> out{c_map, c, Swap ? n : m, Swap ? m : n};
  const Operand of_a{a, &a_edge, m}, of_b{b, &b_edge, n};
  hopper_gemm<Shape>(Swap ? of_b : of_a, Swap ? of_a : of_b, out, k,
                     Plain<T, BRowMajor && Swap, BRowMajor && !Swap>{}, partials);
}
