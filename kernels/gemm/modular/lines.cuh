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

  // Two lines are at most the sum of their angles apart, which settles dense operands without a product.
  __device__ bool needs_guard_product(int k) const {
    return any_rounded && __uint_as_float(widest_angle[0]) + __uint_as_float(widest_angle[1]) > acosf(least_cosine(k));
  }

  // With more than a quarter of the cells to do natively, it is as quick to do them all.
  __device__ bool gives_up(int m, int n) const { return native_cells > cdiv(m, cell_m) * int64_t(cdiv(n, cell_n)) / 4; }
};

// A block of 256 threads reads 32 lines, a step of 128 values at a time. Eight neighbouring threads share a line, and
// take every eighth value. That reads whole sectors in either layout, and the order of k within a step is free so long
// as both operands agree on it.
template <bool BTransposed>
class LineReader {
  const double* first;
  int64_t stride;
  int k;

 public:
  static constexpr int values = 16;
  bool in_b, exists;
  int index, count;  // within its operand
  int number;        // among all the lines
  unsigned turn;     // counts the blocks that have this line

  __device__ LineReader(const double* a, const double* b, int m, int n, int k) : k(k) {
    const unsigned a_groups = cdiv(m, 32), groups = a_groups + cdiv(n, 32), group = blockIdx.x % groups;
    turn = blockIdx.x / groups;
    in_b = group >= a_groups;
    index = (in_b ? group - a_groups : group) * 32 + threadIdx.x / 8;
    count = in_b ? n : m;
    exists = index < count;
    number = in_b ? m + index : index;
    const bool is_column = in_b && !BTransposed;
    stride = is_column ? n : 1;
    first = (in_b ? b : a) + (is_column ? index : int64_t(index) * k);
  }

  __device__ void read(int step, double (&into)[values]) const {
    const int start = step * 128 + threadIdx.x % 8, left = exists ? k - start : 0;
    const double* from = first + start * stride;
#pragma unroll
    for (int i = 0; i < values; ++i, from += 8 * stride) into[i] = 8 * i < left ? __ldg(from) : 0;
  }
};

// Residues of the product are kept as wgmma leaves them: a patch of 16 x 32 is 16 bytes in each lane of a warp.
struct Patches {
  int down, across;

  __device__ Patches(int m, int n) : down(cdiv(m, 16)), across(cdiv(n, 32)) {}
  __device__ int64_t offset(int modulus, int row, int col) const {
    return ((int64_t(modulus) * down + row) * across + col) * 32 + threadIdx.x % 32;
  }
};
