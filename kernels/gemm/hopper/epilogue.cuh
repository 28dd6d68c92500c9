// The epilogue of a product that is stored as a matrix, and `hopper_gemm`, which joins it to the main loop.
#pragma once
#include "chunks.cuh"
#include "main_loop.cuh"
#include "partial_sums.cuh"

template <class Shape, class Recipe, class Destination>
class MatrixEpilogue {
  using S = Sum<typename Recipe::Element>;
  static constexpr int count = Shape::tile_n / 2;
  // Chunks of output may wait in the registers that sums, addresses and counters leave. Past the limit, ptxas spills.
  static constexpr bool is_stream_k = Shape::schedule == Schedule::stream_k;
  static constexpr int addressing = 40 + 20 * is_stream_k + 20 * Destination::accumulates + 8 * Recipe::has_long_finish;
  static constexpr int room = (Shape::consumer_registers - count - stage_sums<Shape, Recipe> - addressing) / 16;
  static constexpr int usual = is_stream_k || Recipe::has_long_finish ? 3 : 4;
  // With three or four warpgroups it also spills if all of a tile waits unconverted, so one chunk leaves at once.
  static constexpr bool is_cramped = Shape::warpgroups > 2 && sizeof(typename Destination::Element) == 4;
  static constexpr int all_but_one = (Shape::tile_n - 1) / 32, limit = is_cramped && all_but_one < usual ? all_but_one : usual;
  using Writer = ChunkWriter<Shape, Destination, Shape::one_tile || room < 0 ? 0 : room < limit ? room : limit>;

  const Recipe& recipe;
  const Destination& out;
  const Handover<Shape> handover;
  Writer writer;

  template <int Count>
  __device__ void finish(S (&sums)[Count], int top, int left) const {
    recipe.finish(sums, top + lane_row(), left + lane_col());
    out.add_old_values(sums, top + lane_row(), left + lane_col());
  }

 public:
  __device__ MatrixEpilogue(const Recipe& recipe, const Destination& out, void* partials, int warp)
      : recipe(recipe), out(out), handover(partials), writer(out, warp) {
    if (Writer::is_usable && Destination::aligned && Shape::split == 1 && threadIdx.x == 0) prefetch(out.map);
  }

  __device__ void meanwhile() {
    if constexpr (Writer::is_usable) writer.write_next();
  }

  __device__ void take(S (&acc)[count], const FinishedWork<Shape>& work, int top, int left) {
    if constexpr (Shape::split > 1) {
      const int warps = cdiv(min(Shape::tile_m, out.m - Shape::top(work)), 16);
      reduce_in_cluster<Shape>(acc, warps, [&](S(&sums)[4], int col) {
        finish(sums, top, left + col);
        out.store(sums, top + lane_row(), left + col + lane_col());
      });
    } else {
      if constexpr (Writer::is_usable) writer.flush();
      if constexpr (is_stream_k) {
        if (work.is_partial) return handover.post(acc);
        handover.collect(acc, work.earlier_workers);
      }
      finish(acc, top, left);
      if constexpr (!Writer::is_usable) out.store(acc, top + lane_row(), left + lane_col());
      else if (Shape::one_tile || work.is_last) writer.take_last(acc, top, left, work.ring);
      else writer.take(acc, top, left);
    }
  }
};

// `k` counts elements of the recipe's type. `partials` is stream-K's workspace.
template <class Shape, class Recipe, class Destination>
__device__ inline void hopper_gemm(const Operand& a, const Operand& b, const Destination& out, int k,
                                   const Recipe& recipe, void* partials) {
  const TileGrid grid = Shape::grid(out.m, out.n, cdiv<unsigned>(k, Recipe::depth));
  main_loop<Shape>(a, b, grid, recipe, [&](int warp) {
    return MatrixEpilogue<Shape, Recipe, Destination>(recipe, out, partials, warp);
  });
}
