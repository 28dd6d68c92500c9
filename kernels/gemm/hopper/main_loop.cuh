// The main loop of every Hopper product. A producer thread streams tiles into a ring of stages with TMA, and runs
// ahead across tiles; one or two consumer warpgroups multiply them. A recipe says what is multiplied.
#pragma once
#include "common/wgmma.cuh"
#include "epilogue.cuh"

// The recipe for an ordinary product. Others derive from it, and hide what they change.
template <class T, bool BRowMajor = false>
struct Plain {
  using Element = T;
  static constexpr bool b_row_major = BRowMajor;
  // Tensor cores truncate as they add. Two-level accumulation starts each stage from zero, and adds it up in fp32.
  static constexpr bool two_level = std::is_same_v<T, __nv_fp8_e4m3>;
  // A stage is four slices of 32 bytes. Product i takes slice `a_slice(i)` of A and `b_slice(i)` of B.
  static constexpr int products = 4;
  __device__ static constexpr int a_slice(int i) { return i; }
  __device__ static constexpr int b_slice(int i) { return i; }

  // A tile is made in passes over k, which start at these columns of A and B. After each, integer sums shift left.
  template <class Pass>
  __device__ void for_each_pass(Pass pass) const { pass(0, 0, 0); }
  __device__ Sum<T> finish(Sum<T> sum, int, int) const { return sum; }
};

// Each block loads its part of a tile that it shares, and multicasts it to the blocks beside or below it.
template <class Shape, class Recipe>
__device__ inline void load_stage(const Ring<Shape>& ring, const CUtensorMap& a, const CUtensorMap& b,
                                  int top, int left, int a_k, int b_k) {
  constexpr int cluster_m = Shape::cluster_m, cluster_n = Shape::cluster_n;
  // The multicast masks have a bit for each block of the cluster that needs the same rows of A, or of B.
  constexpr int column = (1 << cluster_m) - 1, row = ((1 << Shape::multicast) - 1) / column;
  const uint16_t beside = row << Shape::rank_m(), below = column << Shape::rank_n() * cluster_m;
  ring.empty().wait(ring.parity ^ 1);
  ring.full().arrive_expecting(Shape::stage_bytes);
  const int a_part = Shape::rank_n() * (Shape::tile_m / cluster_n);
  tma_load<(cluster_n > 1)>(ring.a() + 128 * a_part, a, top + a_part, a_k, ring.full(), beside);
  if constexpr (Recipe::b_row_major) {
    // Boxes are 64 columns wide. Neighbours take whole boxes where those divide evenly, else some rows of each.
    constexpr bool whole = Shape::tile_n / 64 % cluster_m == 0;
    const int first_box = whole ? Shape::rank_m() * 64 : 0, b_part = whole ? 0 : Shape::rank_m() * (64 / cluster_m);
#pragma unroll
    for (int i = 0; i < Shape::tile_n; i += whole ? 64 * cluster_m : 64) {
      const int box = first_box + i;
      tma_load<(cluster_m > 1)>(ring.b() + 128 * (box + b_part), b, b_k + b_part, left + box, ring.full(), below);
    }
  } else {
    const int b_part = Shape::rank_m() * (Shape::tile_n / cluster_m);
    tma_load<(cluster_m > 1)>(ring.b() + 128 * b_part, b, left + b_part, b_k, ring.full(), below);
  }
}

// Starts one stage's products, and does not wait for them.
template <class Recipe, class S, int Count>
__device__ inline void multiply_stage(S (&acc)[Count], uint32_t a, uint32_t b, bool add) {
  constexpr int b_step = Recipe::b_row_major ? 16 * 128 : 32;
  const uint64_t a_tile = descriptor(a), b_tile = descriptor(b, Recipe::b_row_major ? 64 * 128 : 16);
  pin(acc);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < Recipe::products; ++i)
    wgmma<typename Recipe::Element, Recipe::b_row_major>(
        acc, a_tile + Recipe::a_slice(i) * 32 / 16, b_tile + Recipe::b_slice(i) * b_step / 16, add || i > 0);
  wgmma_commit();
}

template <class Shape>
__device__ inline void release(Barrier empty) {
  const int lane = threadIdx.x % 32;
  if (Shape::multicast == 1 && lane == 0) empty.arrive();
  if (Shape::multicast > 1 && lane < Shape::multicast) empty.arrive_in(lane);
}

// One pass over k. `meanwhile` runs while the tensor cores are busy.
template <class Recipe, class Shape, class S, int Count, class Meanwhile>
__device__ inline void multiply_pass(S (&acc)[Count], Ring<Shape>& ring, int a_offset, int steps, bool add,
                                     Meanwhile meanwhile) {
  Barrier previous;
  __builtin_assume(steps > 0);
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.full().wait(ring.parity);
    if constexpr (Recipe::two_level) {
      // The widest tile goes in two halves, to fit the registers. While one warpgroup adds, the other multiplies.
      constexpr int part = Count > 96 ? Count / 2 : Count;
#pragma unroll
      for (int first = 0; first < Count; first += part) {
        S partial[part];
        multiply_stage<Recipe>(partial, ring.a() + a_offset, ring.b() + 2 * first * 128, false);
        if (first == 0) meanwhile();
        wgmma_wait<0>();
        pin(partial);
        if (first + part == Count) release<Shape>(ring.empty());
#pragma unroll
        for (int i = 0; i < part; ++i) acc[first + i] += partial[i];
      }
    } else {
      multiply_stage<Recipe>(acc, ring.a() + a_offset, ring.b(), add || step > 0);
      wgmma_wait<1>();
      if (step > 0) release<Shape>(previous);
      previous = ring.empty();
      meanwhile();
    }
  }
  if constexpr (!Recipe::two_level) {
    wgmma_wait<0>();
    pin(acc);
    release<Shape>(previous);
  }
}

// `k` counts elements of the recipe's type, and must give every block of a split at least one stage.
template <class Shape, class Recipe, class Destination>
__device__ inline void hopper_gemm(const CUtensorMap& a, const CUtensorMap& b, const Destination& out, int k,
                                   const Recipe& recipe) {
  using T = typename Recipe::Element;
  extern __shared__ __align__(1024) unsigned char shared[];
  Ring<Shape> ring{shared_address(shared)};
  constexpr int depth = 128 / sizeof(T);
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  const int all_steps = cdiv<unsigned>(k, depth), first_step = all_steps * Shape::rank_k() / Shape::split;
  const int steps = all_steps * (Shape::rank_k() + 1) / Shape::split - first_step;

  if (warp == Shape::consumer_warps && elect_one()) {
    prefetch(a);
    prefetch(b);
  }
  if (threadIdx.x < Shape::stages) {
    const Ring<Shape> slot{ring.base, int(threadIdx.x)};
    slot.full().init(1);
    slot.empty().init(Shape::consumer_warps * Shape::multicast);
    Barrier::publish_inits();
  }
  if constexpr (Shape::multicast > 1) {
    cluster_arrive<false>();
    cluster_wait();
  } else {
    __syncthreads();
  }

  if (warp >= Shape::consumer_warps) {
    if constexpr (Shape::tile_m == 128) shrink_registers<40>();
    if (warp > Shape::consumer_warps || !elect_one()) return;
    Shape::for_each_tile(out.m, out.n, [&](int top, int left, bool) {
      recipe.for_each_pass([&](int a_start, int b_start, int) {
        for (int step = first_step; step < first_step + steps; ++step, ring.advance())
          load_stage<Shape, Recipe>(ring, a, b, top, left, a_start + step * depth, b_start + step * depth);
      });
    });
    // A block must not end while its neighbours still have stages to release in it.
    if constexpr (Shape::multicast > 1)
      for (int i = 0; i < Shape::stages; ++i, ring.advance()) ring.empty().wait(ring.parity ^ 1);
  } else {
    if constexpr (Shape::tile_m == 128) grow_registers<232>();
    if (Destination::by_tma && threadIdx.x == 0) prefetch(out.map);
    constexpr int held = Recipe::two_level && Shape::tile_n > 128 ? 0 : 4;  // as many as the registers allow
    Epilogue<Shape, Destination, held> epilogue(out, shared + Shape::chunks_at + warp * 2 * Shape::chunk_bytes);
    const auto finish = [&](Sum<T> sum, int row, int col) { return recipe.finish(sum, row, col); };
    Sum<T> acc[Shape::tile_n / 2];
    Shape::for_each_tile(out.m, out.n, [&](int top, int left, bool is_last) {
      bool add = false;
      if constexpr (Recipe::two_level) {
#pragma unroll
        for (auto& sum : acc) sum = 0;
      }
      recipe.for_each_pass([&](int, int, int shift) {
        multiply_pass<Recipe>(acc, ring, warp / 4 * 64 * 128, steps, add, [&] { epilogue.write_next(); });
        if constexpr (std::is_integral_v<T>) {
#pragma unroll
          for (auto& sum : acc) sum <<= shift;
        }
        add = true;
      });
      if constexpr (Shape::split > 1) {
        reduce_in_cluster<Shape>(acc, shared, out, top + 16 * warp, left, finish);
      } else {
        epilogue.flush();
        if (is_last) epilogue.take_last(acc, top + 16 * warp, left, finish, shared);
        else epilogue.take(acc, top + 16 * warp, left, finish);
      }
    });
    await_tma_stores<0>();
  }
}
