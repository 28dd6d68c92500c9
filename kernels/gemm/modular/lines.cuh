// What the steps of modular_gemm tell each other. A line is a row of A or a column of B; A's are numbered first.
#pragma once
#include "common/dependent.cuh"
#include "common/types.cuh"

// For an exponent from -1022 to 1023.
__device__ inline double power_of_two(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

struct alignas(16) Line {
  enum Kind : uint8_t { exact, rounded, unusable };  // as integers: nothing is lost, low bits are, or none exist
  int16_t shift;  // the integers are the values times factor x 2^shift, rounded
  uint8_t factor;
  Kind kind;
  // For the guard's product, magnitudes are cut into levels.
  float levels_per_unit;  // of the integers
  float level;            // its height, as a share of the line's 2-norm
  float excess;           // the most that rounding up to levels adds to a product with this line

  __device__ double scale() const { return factor * power_of_two(shift); }
};

// Rounding to integers moves an element of C by at most sqrt(k) 2^-53.5 |a| |b|, for lines of 2-norm |a| and |b|.
// Native fp64 may err by k 2^-53 times the sum of the products' magnitudes, which is |a| |b| times the cosine between
// the lines' magnitudes. The first limit below keeps us within that; the second keeps typical errors near native ones.
__device__ inline float least_cosine(int k) { return fmaxf(0.7f * rsqrtf(k), 1.0f / 24); }

// The guard leaves cells of this size to the native product.
constexpr int cell_m = 128, cell_n = 64;

struct Verdict {
  uint32_t widest_angle[2];  // the bits of a float: in A and in B, between a line's magnitudes and a line of ones
  uint32_t any_rounded;
  uint32_t native_cells;
  uint32_t cells_taken;  // by the blocks of the last step

  // Two lines are at most the sum of their angles apart, which settles dense operands without a product.
  __device__ bool needs_guard_product(int k) const {
    return any_rounded && __uint_as_float(widest_angle[0]) + __uint_as_float(widest_angle[1]) > acosf(least_cosine(k));
  }

  // With more than a quarter of the cells to do natively, it is as quick to do them all.
  __device__ bool gives_up(int m, int n) const { return native_cells > cdiv(m, cell_m) * int64_t(cdiv(n, cell_n)) / 4; }
};

// The operands of one product of bytes: A's and then B's, in rows of 128 bytes, which is one step of one line. The
// lines of a tile lie together in each step, and its steps follow each other, so that few pages are in use at once.
struct Plane {
  int m, n, steps;

  __device__ int rows() const { return (m + n) * steps; }
  // Of the first line of the tile that has `tile` lines from `start` on.
  __device__ int row(bool in_b, int tile, int start, int step) const {
    return ((in_b ? m : 0) + start) * steps + step * min(tile, (in_b ? n : m) - start);
  }
  // Each of Strassen's products takes one of every two lines, and of every two steps.
  __device__ Plane halved() const { return {cdiv(m, 2), cdiv(n, 2), cdiv(steps, 2)}; }
};

// Residues of the product are kept as wgmma leaves them: a patch of 16 x 32 is 16 bytes in each lane of a warp.
struct Patches {
  int down, across;

  __device__ Patches(int m, int n) : down(cdiv(m, 16)), across(cdiv(n, 32)) {}
  __device__ int64_t offset(int layer, int row, int col) const {
    return ((int64_t(layer) * down + row) * across + col) * 32;
  }
};
