// A recipe tells the main loop what to multiply. This is the one for an ordinary product; others derive from it, and
// hide what they change.
#pragma once
#include "common/wgmma.cuh"
#include "scheduler.cuh"

// Where in a tensor map a load starts.
struct Place {
  int row, col;
};

// A run of steps over k, which counts them from these columns of A and B.
struct Pass {
  int first_step, steps;
  int a_start = 0, b_start = 0;
  bool ends_tile = false;  // optional; lets the loop stagger the end of a block
};

// An operand has k along its rows, unless it is MN-major, as a row-major B is.
template <class T, bool AMnMajor = false, bool BMnMajor = false>
struct Plain {
  using Element = T;
  static constexpr bool a_mn_major = AMnMajor, b_mn_major = BMnMajor;
  static constexpr int depth = 128 / sizeof(T);  // the k of one step
  // Tensor cores truncate as they add. Two-level accumulation starts each stage from zero, and adds it up in fp32.
  static constexpr bool two_level = std::is_same_v<T, __nv_fp8_e4m3>;
  // A stage is four slices of 32 bytes. Product i takes slice `a_slice(i)` of A and `b_slice(i)` of B.
  static constexpr int products = 4;
  __device__ static constexpr int a_slice(int i) { return i; }
  __device__ static constexpr int b_slice(int i) { return i; }

  // Each warp calls this once, in its role and with all its lanes. A recipe reads here what earlier steps left for it.
  __device__ void start() {}

  // Calls run(pass, after) for each pass over k; after(sum) then replaces every accumulator.
  template <class Run>
  __device__ void for_each_pass(const Work& work, Run run) const {
    run(Pass{work.first_step, work.steps, 0, 0, true}, [](Sum<T> sum) { return sum; });
  }

  // Where one step's tiles are, given the first row of A and the first column of B.
  __device__ Place a_place(const Work&, const Pass& pass, int step, int top) const {
    return {top, pass.a_start + step * depth};
  }
  __device__ Place b_place(const Work&, const Pass& pass, int step, int left) const {
    return {left, pass.b_start + step * depth};
  }

  // Turns finished sums into elements of the product. They lie as wgmma leaves them, with the first at (row, col).
  template <int Count>
  __device__ void finish(Sum<T> (&)[Count], int, int) const {}
  static constexpr bool has_long_finish = false;  // which needs registers that output would wait in
};

// Where accumulator i lies, relative to the thread's first.
__device__ constexpr int row_of(int i) { return i / 2 % 2 * 8; }
__device__ constexpr int col_of(int i) { return i / 4 * 8 + i % 2; }
