// What the steps of split_gemm tell each other, in one workspace that the first step clears.
#pragma once
#include "common/dependent.cuh"
#include "common/types.cuh"

// A row of A or a column of B.
struct alignas(8) Line {
  uint32_t peak;   // the bits of the largest magnitude
  uint32_t lossy;  // how many values are so far below it that their two halves keep fewer than 22 bits

  // Dividing by 2 to this power puts the peak just under 2^15, and leaves the most room for small values.
  __device__ int exponent() const { return max(int(peak >> 23) - 127 - 14, -126); }
};

__device__ inline float power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

// The guard marks the elements of C that must be made again, in square cells of this side.
constexpr int cell_side = 64;

struct Cell {
  uint64_t count;
  uint64_t marks[cell_side];  // a bit for each element, row by row
};

struct Ledger {
  Line* lines;  // A's rows, then B's columns
  Cell* cells;

  __device__ Ledger(void* workspace, int m, int n)
      : lines(static_cast<Line*>(workspace)), cells(reinterpret_cast<Cell*>(lines + m + n)) {}
};
