// Which cluster works on which tile, over which steps of k, and in what order. Nothing here knows a tile's shape.
#pragma once
#include "common/types.cuh"

// geometry.py numbers both alike.
enum class Schedule { persistent, one_tile, stream_k };
enum class Order { as_launched, groups_in_columns, groups_in_rows };  // of the tiles, where each cluster has one

// The tiles of `layers` independent products. A cluster's tiles count as one.
struct TileGrid {
  unsigned down, across, layers;
  unsigned steps;  // of k, in every tile

  __device__ unsigned count() const { return down * across * layers; }
};

// A run of steps in one tile. Under stream-K it may pass the tile's last step, and then goes on from the first.
struct Work {
  int row, col, layer;
  int first_step, steps;
  bool is_last;                // of this block's work
  bool is_partial = false;     // a later worker finishes the tile
  int earlier_workers = 0;     // how many hold partial sums of the tile that this work finishes
};

// Walks bands of `Band` rows of tiles back and forth, so that the tiles in flight form a square and find their
// operands in L2.
template <unsigned Band>
__device__ inline Work whole_tile(const TileGrid& grid, unsigned index, bool is_last) {
  const unsigned layer = grid.layers == 1 ? 0 : index / (grid.down * grid.across);
  index -= layer * grid.down * grid.across;
  const unsigned band = index / (Band * grid.across), within = index % (Band * grid.across);
  const unsigned height = min(Band, grid.down - band * Band), col = within / height;
  const unsigned row = band * Band + within % height;
  return {int(row), int(band % 2 ? grid.across - 1 - col : col), int(layer), 0, int(grid.steps), is_last};
}

// L2 answers like requests from one group of SMs (a GPC) at once, so a group should hold tiles that share an operand.
// But a card of 132 SMs deals the clusters out in turn: first to eight lone SMs, then round all eight groups until each
// has eight blocks, and then round the last seven. This gives a cluster's place when the `count` are sorted by group.
// On any other card, or on a busy one, it is just another order.
template <int Cluster>
__device__ inline unsigned place_by_group(unsigned index, unsigned count) {
  constexpr unsigned rounds = 8 / Cluster, lone = Cluster < 4 ? rounds : 0, early = lone + 8 * rounds;
  if (int(index) < int(lone) || count < early) return index;
  const bool is_early = index < early;
  const unsigned group = is_early ? (index - lone) % 8 : 1 + (index - early) % 7;
  const unsigned round = is_early ? (index - lone) / 8 : rounds + (index - early) / 7;
  const unsigned late = count - early, ahead = max(group, 1u) - 1;  // the groups before this one that get late clusters
  return lone + group * rounds + ahead * (late / 7) + min(ahead, late % 7) + round;
}

// Every tile has a cluster of its own, whose `Split` blocks share out its steps.
template <int Cluster, int Split, Order TileOrder, class Do>
__device__ inline void run_one_tile(const TileGrid& grid, Do work) {
  unsigned index = blockIdx.x / Cluster;
  if constexpr (TileOrder != Order::as_launched) index = place_by_group<Cluster>(index, grid.down * grid.across);
  constexpr bool by_rows = TileOrder == Order::groups_in_rows;
  const unsigned length = by_rows ? grid.across : grid.down, rank = blockIdx.x % Split;
  const int line = index / length, along = index % length;
  const int first = grid.steps * rank / Split, end = grid.steps * (rank + 1) / Split;
  work(Work{by_rows ? line : along, by_rows ? along : line, 0, first, end - first, true});
}

// Clusters stay, and each takes every n-th tile.
template <int Cluster, unsigned Band, class Do>
__device__ inline void run_persistent(const TileGrid& grid, Do work) {
  const unsigned workers = gridDim.x / Cluster;
  for (unsigned index = blockIdx.x / Cluster; index < grid.count(); index += workers)
    work(whole_tile<Band>(grid, index, index + workers >= grid.count()));
}

// Stream-K. The steps of the partial wave and of one full wave are cut into equal runs, one for each cluster, and the
// other tiles follow whole. A run is worked from its end: first comes the start of a tile that the next worker
// finishes, and last the end of a tile that earlier workers started. So a worker seldom waits, and only for blocks
// that were launched before it.
//
// Workers share operands through L2 only while they are at the same place in k. A whole tile in the middle of a run
// starts at a different time in each, so it takes up k where the piece before it left off.
template <int Cluster, unsigned Band, class Do>
__device__ inline void run_stream_k(const TileGrid& grid, Do work) {
  const unsigned workers = gridDim.x / Cluster, worker = blockIdx.x / Cluster;
  const unsigned cut_tiles = min(grid.count(), workers + grid.count() % workers), cut_steps = cut_tiles * grid.steps;
  const unsigned begin = worker * cut_steps / workers, run_end = (worker + 1) * cut_steps / workers;
  unsigned end = run_end, next_whole = cut_tiles + worker;
  // With ||, ptxas no longer sees that a warp's lanes agree, and keeps the main loop out of the uniform registers.
  while ((end > begin) | (next_whole < grid.count())) {
    const bool is_cut = end > begin;
    const unsigned index = is_cut ? (end - 1) / grid.steps : next_whole;
    Work piece = whole_tile<Band>(grid, index, false);
    if (is_cut) {
      const unsigned tile_begin = index * grid.steps, first = max(begin, tile_begin);
      piece.first_step = first - tile_begin;
      piece.steps = end - first;
      piece.is_partial = end < tile_begin + grid.steps;
      piece.earlier_workers = worker - ((tile_begin + 1) * workers - 1) / cut_steps;
      if (piece.steps == grid.steps) piece.first_step = run_end - end;
      end = first;
    } else {
      next_whole += workers;
    }
    piece.is_last = end == begin && next_whole >= grid.count();
    work(piece);
  }
}
