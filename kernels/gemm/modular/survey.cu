// The first two steps: measure every row of A and column of B, and choose its scale.
#include "lines.cuh"
#include "moduli.cuh"

// Sums over part of a line. They are relative to the largest exponent in it, so that no square overflows.
struct alignas(16) Measures {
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

// A block measures one of `parts` runs of k in its 32 lines. This step also clears the guard's findings.
template <bool BTransposed>
__global__ void __launch_bounds__(256)
survey(const double* a, const double* b, Measures* measures, Verdict* verdict, uint32_t* is_native,
       int m, int n, int k, int parts) {
  launch_dependents();
  const int64_t thread = int64_t(blockIdx.x) * 256 + threadIdx.x, cells = cdiv(m, cell_m) * int64_t(cdiv(n, cell_n));
  if (thread == 0) *verdict = {};
  for (int64_t cell = thread; cell < cells; cell += int64_t(gridDim.x) * 256) is_native[cell] = 0;

  const LineReader<BTransposed> line(a, b, m, n, k);
  const int steps = cdiv(k, 128), run = cdiv(steps, parts);
  Measures found;
  for (int step = line.turn * run; step < min(steps, int(line.turn + 1) * run); ++step) {
    double values[line.values];
    line.read(step, values);
    found.add(values);
  }
  found.merge_neighbours();
  if (line.exists && threadIdx.x % 8 == 0) measures[int64_t(line.number) * parts + line.turn] = found;
}

// Eight threads merge the parts of one line.
__global__ void __launch_bounds__(256)
choose_scales(const Measures* measures, Line* lines, Verdict* verdict, int m, int n, int k, int parts) {
  launch_dependents();
  await_prerequisites();
  const int64_t number = int64_t(blockIdx.x) * 32 + threadIdx.x / 8;
  const bool exists = number < int64_t(m) + n;
  Measures found;
  for (int part = threadIdx.x % 8; exists && part < parts; part += 8) found.merge(measures[number * parts + part]);
  found.merge_neighbours();
  if (!exists || threadIdx.x % 8) return;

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
    line.level = 1 / (line.levels_per_unit * norm * scale);
    line.excess = 1.001 * (found.sum * scale * line.levels_per_unit + 0.5 * k);
    angle = acosf(__double2float_rd(found.sum / (norm * sqrt(double(k)))));
  }
  lines[number] = line;
  // Most lines change nothing, and reading first keeps them from queueing at one address.
  uint32_t* const widest = verdict->widest_angle + (number >= m);
  if (__float_as_uint(angle) > __ldcg(widest)) atomicMax(widest, __float_as_uint(angle));
  if (line.kind != Line::exact && !__ldcg(&verdict->any_rounded)) atomicOr(&verdict->any_rounded, 1);
}
