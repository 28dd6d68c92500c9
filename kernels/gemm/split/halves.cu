// The two passes that prepare both operands: one finds the peaks, and one scales and splits the values.
#include <cuda_fp16.h>

#include "ledger.cuh"

// A block reads a group of 128 rows of A or columns of B, in turns of 64 values. Eight neighbouring threads share four
// lines, and each has four values of them in every 32. That makes 16-byte loads of whole sectors in either layout.
template <bool BRowMajor>
class QuadReader {
  const float* source;
  int k;

  // Four neighbours in a matrix of rows x cols, with zeros beyond its edges.
  __device__ Pack<float> load(int row, int col, int rows, int cols) const {
    const float* const from = source + int64_t(row) * cols + col;
    Pack<float> values = {};
    if (cols % 4 == 0) {
      if (row < rows && col < cols) reinterpret_cast<float4&>(values) = __ldg(reinterpret_cast<const float4*>(from));
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (row < rows && col + i < cols) values.at[i] = __ldg(from + i);
    }
    return values;
  }

 public:
  bool in_b;
  int first, count;  // this thread's first line, and how many its operand has
  int number;        // of that line among all

  __device__ QuadReader(const float* a, const float* b, int m, int n, int k, int group) : k(k) {
    in_b = group >= cdiv(m, 128);
    source = in_b ? b : a;
    count = in_b ? n : m;
    first = (in_b ? group - cdiv(m, 128) : group) * 128 + threadIdx.x / 8 * 4;
    number = in_b ? m + first : first;
  }

  // values[line][i] is the line's value at 64 turn + 32 (i / 4) + 4 (threadIdx.x % 8) + i % 4.
  __device__ void read(int turn, float (&values)[4][8]) const {
    const int start = 64 * turn + threadIdx.x % 8 * 4;
    if (in_b && BRowMajor) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const Pack<float> across = load(start + i / 4 * 32 + i % 4, first, k, count);
#pragma unroll
        for (int line = 0; line < 4; ++line) values[line][i] = across.at[line];
      }
    } else {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const Pack<float> along = load(first + j / 2, start + j % 2 * 32, count, k);
#pragma unroll
        for (int i = 0; i < 4; ++i) values[j / 2][j % 2 * 4 + i] = along.at[i];
      }
    }
  }
};

// Over the eight threads that share a line. Magnitudes order as their bits do, so an integer maximum serves.
__device__ inline uint32_t shared_peak(uint32_t peak) {
#pragma unroll
  for (int distance = 1; distance < 8; distance *= 2) peak = max(peak, __shfl_xor_sync(~0u, peak, distance));
  return peak;
}

// `parts` blocks take the turns of one group in turn, and each leaves a peak for every line.
template <bool BRowMajor>
__global__ void __launch_bounds__(256, 4)
find_peaks(const float* a, const float* b, uint32_t* peaks, uint32_t* ledger, int64_t ledger_words,
           int m, int n, int k, int parts) {
  launch_dependents();
  const QuadReader<BRowMajor> reader(a, b, m, n, k, blockIdx.x / parts);
  const int part = blockIdx.x % parts;
  uint32_t found[4] = {};
  for (int turn = part; turn < cdiv(k, 64); turn += parts) {
    float values[4][8];
    reader.read(turn, values);
#pragma unroll
    for (int i = 0; i < 32; ++i) found[i / 8] = max(found[i / 8], __float_as_uint(values[i / 8][i % 8]) & 0x7FFFFFFF);
  }
#pragma unroll
  for (int line = 0; line < 4; ++line) {
    const uint32_t peak = shared_peak(found[line]);
    if (threadIdx.x % 8 == 0 && reader.first + line < reader.count) peaks[int64_t(reader.number + line) * parts + part] = peak;
  }
  for (int64_t i = int64_t(blockIdx.x) * 256 + threadIdx.x; i < ledger_words; i += int64_t(gridDim.x) * 256) ledger[i] = 0;
}

// Every 32 values become one row of a stage: their 32 high halves, then their 32 low halves.
template <bool BRowMajor>
__global__ void __launch_bounds__(256, 3)
pack_halves(const float* a, const float* b, __half* a_halves, __half* b_halves, const uint32_t* peaks, Line* lines,
            int m, int n, int k, int parts) {
  launch_dependents();
  const unsigned turns = cdiv(k, 64), index = gridDim.x - 1 - blockIdx.x;  // what was read last is still in L2
  const QuadReader<BRowMajor> reader(a, b, m, n, k, index / turns);
  const int turn = index % turns, steps = cdiv(k, 32);
  float values[4][8];
  reader.read(turn, values);
  await_prerequisites();

  uint32_t found[4] = {};
  for (int part = threadIdx.x % 8; part < parts; part += 8)
#pragma unroll
    for (int line = 0; line < 4; ++line)
      if (reader.first + line < reader.count) found[line] = max(found[line], peaks[int64_t(reader.number + line) * parts + part]);

#pragma unroll
  for (int line = 0; line < 4; ++line) {
    const Line own = {shared_peak(found[line])};
    if (reader.first + line >= reader.count) continue;
    const float scale = power_of_two(-own.exponent());
    __half* const to = (reader.in_b ? b_halves : a_halves) + (int64_t(reader.first + line) * steps + 2 * turn) * 64;
    int lossy = 0;
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      Pack<__half2, 2> high, low;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float* const pair = values[line] + 4 * step + 2 * i;
        const float x = pair[0] * scale, y = pair[1] * scale;
        high.at[i] = __floats2half2_rn(x, y);
        low.at[i] = __floats2half2_rn(x - __low2float(high.at[i]), y - __high2float(high.at[i]));
        // A low half is rounded to a multiple of 2^-24, which is 22 bits only of values from 2^-3 on.
        lossy += (pair[0] != 0 && fabsf(x) < 0.125f) + (pair[1] != 0 && fabsf(y) < 0.125f);
      }
      if (2 * turn + step == steps) break;
      auto* const row = reinterpret_cast<Pack<__half2, 2>*>(to + 64 * step) + threadIdx.x % 8;
      reinterpret_cast<uint2&>(row[0]) = reinterpret_cast<const uint2&>(high);
      reinterpret_cast<uint2&>(row[8]) = reinterpret_cast<const uint2&>(low);
    }
    if (turn == 0 && threadIdx.x % 8 == 0) lines[reader.number + line].peak = own.peak;
    if (lossy) atomicAdd(&lines[reader.number + line].lossy, lossy);
  }
}
