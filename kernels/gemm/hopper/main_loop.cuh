// The main loop of every Hopper product. A producer thread streams tiles into a ring of stages with TMA, and runs
// ahead across tiles; consumer warpgroups multiply them. A recipe says what is multiplied, and an epilogue where the
// sums go. docs/hopper.md describes it.
#pragma once
#include "common/dependent.cuh"
#include "loads.cuh"
#include "recipe.cuh"
#include "tiling.cuh"

template <class Shape, class Recipe>
using LoadOfA = TileLoad<Shape::tile_m, Shape::cluster_n, Recipe::a_mn_major, Shape::trims>;
template <class Shape, class Recipe>
using LoadOfB = TileLoad<Shape::tile_n, Shape::cluster_m, Recipe::b_mn_major, Shape::trims>;

template <class Shape, class Recipe>
__device__ inline void produce(const Operand& a, const Operand& b, const TileGrid& grid, const Recipe& recipe) {
  // The multicast masks have a bit for each block of the cluster that needs the same rows of A, or of B.
  constexpr int column = (1 << Shape::cluster_m) - 1, row = ((1 << Shape::multicast) - 1) / column;
  const uint16_t beside = row << Shape::rank_m(), below = column << Shape::rank_n() * Shape::cluster_m;
  Ring<Shape> ring;
  Shape::for_each_work(grid, [&](const Work& work) {
    const LoadOfA<Shape, Recipe> a_load(a, Shape::top(work), Shape::rank_n(), beside);
    const LoadOfB<Shape, Recipe> b_load(b, Shape::left(work), Shape::rank_m(), below);
    recipe.for_each_pass(work, [&](const Pass& pass, auto) {
#pragma unroll 1
      for (int turn = pass.first_step; turn < pass.first_step + pass.steps; ++turn, ring.advance()) {
        const int step = Shape::schedule == Schedule::stream_k && turn >= int(grid.steps) ? turn - grid.steps : turn;
        ring.empty().wait(ring.parity ^ 1);
        ring.full().arrive_expecting(a_load.bytes() + b_load.bytes());
        a_load.start(ring.a(), recipe.a_place(work, pass, step, Shape::top(work)), ring.full());
        b_load.start(ring.b(), recipe.b_place(work, pass, step, Shape::left(work)), ring.full());
      }
    });
  });
  launch_dependents();
  // A block must not end while its neighbours still have stages to release in it.
  if constexpr (Shape::multicast > 1) {
#pragma unroll 1
    for (int i = 0; i < Shape::stages; ++i, ring.advance()) ring.empty().wait(ring.parity ^ 1);
  }
}

// Starts one stage's products, and does not wait for them.
template <class Recipe, class S, int Count>
__device__ inline void multiply_stage(S (&acc)[Count], uint32_t a, uint32_t b, bool add) {
  constexpr int a_step = Recipe::a_mn_major ? 16 * 128 : 32, b_step = Recipe::b_mn_major ? 16 * 128 : 32;
  const uint64_t a_tile = descriptor(a, Recipe::a_mn_major ? 64 * 128 : 16);
  const uint64_t b_tile = descriptor(b, Recipe::b_mn_major ? 64 * 128 : 16);
  pin(acc);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < Recipe::products; ++i)
    wgmma<typename Recipe::Element, Recipe::a_mn_major, Recipe::b_mn_major>(
        acc, a_tile + Recipe::a_slice(i) * a_step / 16, b_tile + Recipe::b_slice(i) * b_step / 16, add || i > 0);
  wgmma_commit();
}

template <class Shape>
__device__ inline void release(Barrier empty) {
  const int lane = threadIdx.x % 32;
  if (Shape::multicast == 1 && lane == 0) empty.arrive();
  if (Shape::multicast > 1 && lane < Shape::multicast) empty.arrive_in(lane);
}

// The registers that two-level accumulation needs for one stage's sums. The widest tiles go in two halves.
template <class Shape, class Recipe>
constexpr int stage_sums =
    !Recipe::two_level ? 0 : Shape::tile_n > Shape::consumer_registers - 40 ? Shape::tile_n / 4 : Shape::tile_n / 2;

// Nothing hides the storing of a block's last tile, unless its warpgroups end at different times. So the first half of
// them have the tensor cores to themselves for this many last steps, and store while the others catch up.
// The ring must hold those steps and the one before them, which is not yet released.
template <class Shape, class Recipe>
constexpr int leading_steps = Shape::warpgroups == 1 || Shape::tile_n < 96 || Shape::split > 1 || Recipe::two_level ? 0
                              : Shape::stages > 3 ? 3 : Shape::stages - 1;

// One pass over k. `meanwhile` runs while the tensor cores are busy.
template <class Recipe, class Shape, class S, int Count, class Meanwhile>
__device__ inline void multiply_pass(S (&acc)[Count], Ring<Shape>& ring, int warpgroup, int steps, bool add,
                                     bool ends_block, Meanwhile meanwhile) {
  constexpr int lead = leading_steps<Shape, Recipe>;
  const bool leads = warpgroup < Shape::warpgroups / 2;
  const int meeting_step = lead == 0 || !ends_block ? -1 : leads ? steps - 1 : max(0, steps - lead);
  Barrier previous;
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.full().wait(ring.parity);
    if (step == meeting_step) leads ? Shape::signal_consumers() : Shape::await_consumers();
    multiply_stage<Recipe>(acc, ring.a() + warpgroup * 64 * 128, ring.b(), add || step > 0);
    wgmma_wait<1>();
    if (step > 0) release<Shape>(previous);
    previous = ring.empty();
    meanwhile();
  }
  wgmma_wait<0>();
  pin(acc);
  release<Shape>(previous);
}

// The same with two-level accumulation. While one warpgroup adds, another multiplies, so whatever else can be done
// before a warpgroup's sums arrive is done then.
// S is always float, but nvcc 12.1 also checks the call in a discarded branch, where it may be an integer.
template <class Recipe, class Shape, class S, int Count, class Meanwhile>
__device__ inline void two_level_pass(S (&acc)[Count], Ring<Shape>& ring, int warpgroup, int steps,
                                      Meanwhile meanwhile) {
  constexpr int part = stage_sums<Shape, Recipe>;
  bool is_full = false;
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const Ring<Shape> now = ring;
    if (!is_full) now.full().wait(now.parity);
#pragma unroll
    for (int first = 0; first < Count; first += part) {
      const bool ends_step = first + part == Count;
      float partial[part];
      multiply_stage<Recipe>(partial, now.a() + warpgroup * 64 * 128, now.b() + 2 * first * 128, false);
      if (first == 0) meanwhile();
      if (ends_step) {
        ring.advance();
        is_full = ring.full().has_flipped(ring.parity);
      }
      wgmma_wait<0>();
      pin(partial);
      if (ends_step) release<Shape>(now.empty());
#pragma unroll
      for (int i = 0; i < part; ++i) acc[first + i] += partial[i];
    }
  }
}

template <class Shape, class Recipe, class Epilogue>
__device__ inline void consume(const TileGrid& grid, int warp, const Recipe& recipe, Epilogue epilogue) {
  Ring<Shape> ring;
  // A tile's first product ignores these zeros, but without them ptxas before 12.9 serialises every wgmma.
  Sum<typename Recipe::Element> acc[Shape::tile_n / 2] = {};
  const auto meanwhile = [&] { epilogue.meanwhile(); };
  Shape::for_each_work(grid, [&](const Work& work) {
    if constexpr (Recipe::two_level) {
#pragma unroll
      for (auto& sum : acc) sum = 0;
    }
    bool add = false;
    recipe.for_each_pass(work, [&](const Pass& pass, auto after) {
      if constexpr (Recipe::two_level) two_level_pass<Recipe>(acc, ring, warp / 4, pass.steps, meanwhile);
      else multiply_pass<Recipe>(acc, ring, warp / 4, pass.steps, add, work.is_last && pass.ends_tile, meanwhile);
#pragma unroll
      for (auto& sum : acc) sum = after(sum);
      add = true;
    });
    epilogue.take(acc, FinishedWork<Shape>{work, ring}, Shape::top(work) + 16 * warp, Shape::left(work));
  });
  await_tma_stores<0>();
}

// Multiplies the rows of `a` by those of `b`. Each consumer warp gets an epilogue from make_epilogue(warp), and gives
// it the warp's 16 rows of each tile with take(acc, work, top, left). Every work must have at least one step.
template <class Shape, class Recipe, class MakeEpilogue>
__device__ inline void main_loop(Operand a, Operand b, TileGrid grid, Recipe recipe, MakeEpilogue make_epilogue) {
  int warp = warp_index();
  if (warp == Shape::consumer_warps && elect_one()) {
    LoadOfA<Shape, Recipe>::prefetch_maps(a);
    LoadOfB<Shape, Recipe>::prefetch_maps(b);
  }
  // One thread for each kind of barrier. Given a barrier each, the lanes of a warp would take slow turns.
  if (warp < 2 && elect_one()) {
    Ring<Shape> slot;
    if (Shape::split > 1 && warp == 0) slot.received().init(1);
#pragma unroll
    for (slot.stage = 0; slot.stage < Shape::stages; ++slot.stage)
      (warp ? slot.empty() : slot.full()).init(warp ? Shape::consumer_warps * Shape::multicast : 1);
    Barrier::publish_inits();
  }
  if constexpr (Shape::multicast > 1) {
    cluster_arrive<false>();
    cluster_wait();
  } else {
    __syncthreads();
  }
  await_prerequisites();

  if (warp >= Shape::consumer_warps) {
    if constexpr (Shape::warpgroups > 1) shrink_registers<Shape::producer_registers>();
    recipe.start();
    if (warp == Shape::consumer_warps && elect_one()) produce<Shape>(a, b, grid, recipe);
  } else {
    if constexpr (Shape::warpgroups > 1) grow_registers<Shape::consumer_registers>();
    // A value from before the registers grew cannot live in the new ones, and under stream-K ptxas may spill it. So
    // these are worked out again. The empty asm hides that they are the same.
    if constexpr (Shape::schedule == Schedule::stream_k && Shape::warpgroups > 1) {
      asm volatile("" : "+r"(a.rows), "+r"(b.rows));
      grid = Shape::grid(a.rows, b.rows, grid.steps, grid.layers);
      warp = warp_index();
    }
    recipe.start();
    consume<Shape>(grid, warp, recipe, make_epilogue(warp));
  }
}
