// Measures a row of A or a column of B, and chooses its scale.
#pragma once
#include "lines.cuh"
#include "moduli.cuh"

// Sums over part of a line. They are relative to the largest exponent in it, so that no square overflows.
struct Measures {
  double sum = 0, squares = 0;  // of magnitudes
  uint32_t peak = 0;            // the high word of the largest magnitude; zero only if all are zero
  int lowest_bit = 4096;        // the exponent of the lowest bit that any value has

  __device__ int exponent() const { return min(int(peak >> 20) - 1023, 1022); }

  __device__ void raise_peak(uint32_t other) {
    const int before = exponent();
    peak = max(peak, other);
    const double ratio = power_of_two(max(before - exponent(), -1022));
    sum *= ratio;
    squares = squares * ratio * ratio;
  }

  template <int Count>
  __device__ void add(const double (&values)[Count]) {
    uint32_t largest = 0;
#pragma unroll
    for (const double value : values) {
      const uint32_t high = __double2hiint(value) & 0x7FFFFFFF;
      if (value == 0) continue;
      largest = max(largest, high | 1);
      lowest_bit = min(lowest_bit, int(high >> 20) - 1076 + __ffsll(__double_as_longlong(value) | int64_t(1) << 52));
    }
    raise_peak(largest);
    const double scale = power_of_two(-exponent());
#pragma unroll
    for (const double value : values) {
      const double magnitude = fabs(value) * scale;
      sum += magnitude;
      squares = fma(magnitude, magnitude, squares);
    }
  }

  __device__ void merge(Measures other) {
    raise_peak(other.peak);
    other.raise_peak(peak);
    sum += other.sum;
    squares += other.squares;
    lowest_bit = min(lowest_bit, other.lowest_bit);
  }

  // Over the eight threads that share a line.
  __device__ void merge_neighbours() {
#pragma unroll
    for (int distance = 1; distance < 8; distance *= 2) {
      const auto theirs = [&](auto value) { return __shfl_xor_sync(~0u, value, distance); };
      merge({theirs(sum), theirs(squares), theirs(peak), theirs(lowest_bit)});
    }
  }
};

// One block's Measures, for the others to read. Each word is written whole, and is zero until then.
struct alignas(16) Posted {
  uint64_t squares_and_peak, sum_and_lowest_bit;

  __device__ void post(const Measures& found) {
    const auto word = [](double sum, uint32_t tag) { return uint64_t(tag) << 32 | __float_as_uint(sum); };
    asm volatile("st.relaxed.gpu.v2.u64 [%0], {%1, %2};" ::"l"(this), "l"(word(found.squares, ~found.peak)),
                 "l"(word(found.sum, found.lowest_bit + 2048)) : "memory");
  }

  __device__ Posted read() const {
    Posted seen;
    asm volatile("ld.relaxed.gpu.v2.u64 {%0, %1}, [%2];"
                 : "=l"(seen.squares_and_peak), "=l"(seen.sum_and_lowest_bit) : "l"(this) : "memory");
    return seen;
  }

  __device__ bool is_whole() const { return squares_and_peak >> 32 && sum_and_lowest_bit >> 32; }

  __device__ Measures measures() const {
    return {__uint_as_float(sum_and_lowest_bit), __uint_as_float(squares_and_peak), ~uint32_t(squares_and_peak >> 32),
            int(sum_and_lowest_bit >> 32) - 2048};
  }
};

// Waits for all the parts of a line. Its eight threads share them out, and always merge them in the same order.
__device__ inline Measures gather(const Posted* posts, int parts) {
  constexpr int batch = 4;
  Measures whole;
  for (int first = threadIdx.x % 8; first < parts; first += 8 * batch) {
    Posted seen[batch];
    while (true) {
      bool has_all = true;
#pragma unroll
      for (int i = 0; i < batch; ++i) seen[i] = posts[first + 8 * i < parts ? first + 8 * i : first].read();
#pragma unroll
      for (const Posted& each : seen) has_all &= each.is_whole();
      if (has_all) break;
      __nanosleep(400);
    }
#pragma unroll
    for (int i = 0; i < batch; ++i)
      if (first + 8 * i < parts) whole.merge(seen[i].measures());
  }
  whole.merge_neighbours();
  return whole;
}

// Chooses how a whole line becomes integers. If `reports`, the verdict hears how far the line is from a flat one.
__device__ inline Line scaled_line(const Measures& found, int k, bool in_b, bool reports, Verdict* verdict) {
  // The norm is rounded up, past any error in its sum. Below the lower limit the scale is not a double, and above the
  // upper one a native sum might overflow. An infinity or a NaN fails the comparison too.
  const double norm = sqrt(found.squares) * (1 + 0x1p-20);
  const int exponent = found.exponent();
  Line line = {0, 1, Line::exact};
  float angle = 0;
  if (found.peak && !(exponent >= -960 && norm * power_of_two(exponent) < 0x1p511)) {
    line.kind = Line::unusable;
    angle = 4;
  } else if (found.peak) {
    // A power of two keeps a line exact, if anything does. Any other line takes a factor of eight bits, which brings
    // its norm close to the limit, and so gains up to a bit.
    int relative_shift = ilogb(largest_norm / norm);
    if (found.lowest_bit + relative_shift < exponent) {
      relative_shift -= 7;
      line.factor = largest_norm / norm * power_of_two(-relative_shift);
      line.kind = Line::rounded;
    }
    line.shift = relative_shift - exponent;

    const double scale = line.factor * power_of_two(relative_shift);
    const double levels = fmin(255.0, floor(sqrt(double(~0u / k))));  // the guard's sums must fit in 32 bits
    const double above_peak = __hiloint2double(found.peak + 1, 0) * power_of_two(-exponent);
    line.levels_per_unit = __double2float_rd(levels / (above_peak * scale));
    if (!reports) return line;
    line.level = 1 / (line.levels_per_unit * norm * scale);
    line.excess = 1.001 * (found.sum * scale * line.levels_per_unit + 0.5 * k);
    angle = acosf(__double2float_rd(found.sum / (norm * sqrt(double(k)))));
  }
  if (reports) atomicMax(verdict->widest_angle + in_b, __float_as_uint(angle));
  if (reports && line.kind != Line::exact) atomicOr(&verdict->any_rounded, 1);
  return line;
}
