// How a block loads its tile of one operand into a stage.
//
// TMA fills the rows of a box that lie past the operand's end with zeros, and takes several times longer for such a row
// than for a real one. They reach only sums that are never stored, so loads.py has two ways to leave them out. It
// cuts the box down to an operand that is shorter than one tile, which costs nothing. Otherwise it can have the tiles
// at the edge trimmed, which delays a block's first load a little.
#pragma once
#include "common/hopper.cuh"
#include "recipe.cuh"

// The type of a kernel's parameter for the map with which it trims. Two maps more make a launch 0.1 µs longer, so a
// kernel that does not trim takes null pointers in their place.
template <class Shape>
using EdgeMap = std::conditional_t<Shape::trims, CUtensorMap, const void*>;

struct Operand {
  const CUtensorMap& map;
  const void* edge_map;  // an EdgeMap, whose box has the rows that are left after the last whole one
  int rows;

  __device__ const CUtensorMap& edge() const { return *static_cast<const CUtensorMap*>(edge_map); }
};

// The tile has `Rows` rows, and `Sharers` blocks need it: each loads a part, and multicasts that to those in `mask`.
template <int Rows, int Sharers, bool MnMajor, bool Trims>
class TileLoad {
  // The swizzle repeats every eight rows, and a part cannot start between. Failing that, the first block loads all.
  static constexpr int part_rows = Rows % (8 * Sharers) ? Rows : Rows / Sharers;
  static constexpr bool has_edge_map = Trims && !MnMajor;
  const int rank, loaded_rows;
  const uint16_t mask;
  const CUtensorMap& map;

  __device__ static int rows_to_load(int rows, int first_row) {
    if constexpr (!Trims) return Sharers == 1 && !MnMajor ? min(rows, Rows) : Rows;
    const int inside = min(max(rows - first_row, 0), Rows);
    return MnMajor ? (inside + 63) & ~63 : inside;
  }

 public:
  __device__ TileLoad(const Operand& operand, int first_row, int rank, uint16_t mask)
      : rank(rank), loaded_rows(rows_to_load(operand.rows, first_row)), mask(mask),
        map(has_edge_map && loaded_rows < (rank + 1) * part_rows ? operand.edge() : operand.map) {}

  __device__ static void prefetch_maps(const Operand& operand) {
    prefetch(operand.map);
    if (has_edge_map) prefetch(operand.edge());
  }

  // What arrives in a stage, from all the sharers together.
  __device__ int bytes() const { return 128 * loaded_rows; }

  __device__ void start(uint32_t to, Place from, Barrier full) const {
    if constexpr (MnMajor) {
      // Boxes are 64 columns wide. Sharers take whole boxes where those divide evenly, else some rows of each.
      static_assert(Rows % 64 == 0);
      constexpr bool whole = Rows / 64 % Sharers == 0;
      const int first_box = whole ? rank * 64 : 0, part = whole ? 0 : rank * (64 / Sharers);
#pragma unroll
      for (int i = 0; i < Rows; i += whole ? 64 * Sharers : 64) {
        const int box = first_box + i;
        if (!Trims || box < loaded_rows)
          tma_load<(Sharers > 1)>(to + 128 * (box + part), map, from.col + part, from.row + box, full, mask);
      }
    } else {
      const int part = rank * part_rows;
      if (Trims ? part < loaded_rows : part < Rows)
        tma_load<(Sharers > 1)>(to + 128 * part, map, from.row + part, from.col, full, mask);
    }
  }
};
