// Scales both operands to integers, and writes planes of bytes: one of magnitudes for the guard, and one for each
// modulus, or seven of a quarter the size for Strassen's products.
#include "common/async_copy.cuh"
#include "strassen.cuh"
#include "survey.cuh"

__global__ void reset(Posted* posts, Verdict* verdict, uint32_t* is_native, int64_t post_count, int64_t cells) {
  launch_dependents();
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index == 0) *verdict = {};
  if (index < post_count) posts[index] = {};
  if (index < cells) is_native[index] = 0;
}

constexpr int block_lines = 32, block_threads = 8 * block_lines;

// Holds two steps of a block's lines in shared memory. Eight neighbouring threads share a line, and take every eighth
// value. That reads whole sectors in either layout, and the order of k within a step is free so long as both operands
// agree on it.
template <bool BTransposed>
class HeldLine {
  const double *a, *b;
  int n, k;

 public:
  bool in_b, exists;
  int index;   // within its operand
  int number;  // among all the lines

  __device__ HeldLine(const double* a, const double* b, int m, int n, int k, unsigned group)
      : a(a), b(b), n(n), k(k) {
    const unsigned a_groups = cdiv(m, block_lines);
    in_b = group >= a_groups;
    index = (in_b ? group - a_groups : group) * block_lines + threadIdx.x / 8;
    exists = index < (in_b ? n : m);
    number = in_b ? m + index : index;
  }

  // A thread has 16 values of each of the two steps.
  __device__ static double& at(int step, int i, int thread = threadIdx.x) {
    extern __shared__ double held[];
    return held[(16 * step + i) * block_threads + thread];
  }

  __device__ void load(int pair) const {
    const int start = pair * 256 + threadIdx.x % 8, left = exists ? k - start : 0;
    const bool is_column = in_b && !BTransposed;
    const int64_t stride = is_column ? n : 1;
    const double* from = (in_b ? b : a) + (is_column ? index : int64_t(index) * k) + start * stride;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 32; ++i, from += 8 * stride) copy_async<8>(&at(0, i), from, 8 * i < left ? 8 : 0);
    commit_copies();
    await_copies<0>();
    __syncwarp();
  }

  // Brings a pair of steps of the block's lines into L2. Each thread asks for 256 bytes.
  __device__ void prefetch(int pair) const {
    const bool is_column = in_b && !BTransposed;
    const int line = is_column ? index - threadIdx.x / 8 : index;
    const int depth = pair * 256 + (is_column ? threadIdx.x : threadIdx.x % 8 * 32);
    if (is_column ? line + 16 >= n || depth >= k : !exists || depth + 16 >= k) return;
    const double* from = (in_b ? b : a) + (is_column ? int64_t(depth) * n + line : int64_t(line) * k + depth);
    asm volatile("prefetch.global.L2 [%0]; prefetch.global.L2 [%0 + 128];" ::"l"(from));
  }

  __device__ static void read(int step, double (&values)[16]) {
#pragma unroll
    for (int i = 0; i < 16; ++i) values[i] = at(step, i);
  }
};

__device__ inline uint64_t biased_integer(double value, double scale) {
  return __double2ll_rn(value * scale) + value_bias;
}

// Byte 2 of word(i), for 16 values of i.
template <class Word>
__device__ inline uint4 packed(Word word) {
  const auto four = [&](int i) { return pack_bytes(word(i), word(i + 1), word(i + 2), word(i + 3)); };
  return {four(0), four(4), four(8), four(12)};
}

__device__ inline uint4 magnitudes(const double (&values)[16], const Line& line) {
  return packed([&](int i) {
    const uint32_t level = __double2uint_rz(__dmul_rz(fabs(values[i] * line.scale()), line.levels_per_unit));
    return values[i] == 0 ? 0 : (level + 1) << 16;
  });
}

__device__ inline void write_residues(const double (&values)[16], double scale, uint4* to, int64_t plane_size) {
  uint64_t biased[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) biased[i] = biased_integer(values[i], scale);
  for_each_modulus([&](auto constant) {
    constexpr int index = decltype(constant)::value;
    constexpr Modulus own = modulus(index);
    __stcs(to + index * plane_size, packed([&](int i) { return own.finish<1>(fraction_of<index>(biased[i])); }));
  });
}

// The 16 threads of two neighbouring lines write one row of each of Strassen's planes, half of it at a time.
template <class Held>
__device__ inline void write_forms(const Held& held, double own_scale, bool exists, uint32_t* row, int64_t plane_size) {
  const int even = threadIdx.x & ~8, odd = threadIdx.x | 8;
  const double scales[2] = {__shfl_sync(~0u, own_scale, even), __shfl_sync(~0u, own_scale, odd)};
  if (!exists) return;
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    uint64_t biased[4][2][2];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      // A line is a row of A, but a column of B.
      const int down = i / 2 % 2, across = i % 2, line = held.in_b ? across : down, step = held.in_b ? down : across;
      const double value = held.at(step, (threadIdx.x & 8) + 4 * half + i / 4, line ? odd : even);
      biased[i / 4][down][across] = biased_integer(value, line ? scales[1] : scales[0]);
    }
    uint32_t* to = row + 16 * half + threadIdx.x % 16;
    for_each_modulus([&](auto constant) {
      constexpr int index = decltype(constant)::value;
      constexpr Modulus own = modulus(index);
      Quarters fractions[4];
#pragma unroll
      for (int i = 0; i < 16; ++i)
        fractions[i / 4].at[i / 2 % 2][i % 2] = fraction_of<index>(biased[i / 4][i / 2 % 2][i % 2]);
#pragma unroll
      for (int form = 0; form < strassen_forms; ++form, to += plane_size) {
        const auto residue = [&](int i) { return own.finish<1>(fractions[i].form(form)); };
        __stcs(to, pack_bytes(residue(0), residue(1), residue(2), residue(3)));
      }
    });
  }
}

// A line's scale depends on all its values, and yet they are read only once. `parts` neighbouring blocks each measure
// a pair of steps in the same lines, and hold it until all have posted their measures. Blocks start in order, and there
// are no more parts than SMs, so those that a block waits for get to run. Where k is too long for that, a block has
// several pairs, and reads all but one again.
template <int TileM, int TileN, bool Strassen, bool BTransposed>
__global__ void __launch_bounds__(block_threads, 3)
convert(const double* a, const double* b, uint4* pool, Posted* posts, Line* lines, Verdict* verdict,
        int m, int n, int k, int parts, int ahead, int planes_row) {
  launch_dependents();
  const HeldLine<BTransposed> held(a, b, m, n, k, blockIdx.x / parts);
  const int part = blockIdx.x % parts;
  double values[16];

  Measures found;
#pragma unroll 1
  for (int pair = part + (cdiv(k, 256) - 1 - part) / parts * parts; pair >= 0; pair -= parts) {
    held.load(pair);
#pragma unroll 1
    for (int step = 0; step < 2; ++step) {
      held.read(step, values);
      found.add(values);
    }
  }
  found.merge_neighbours();
  await_prerequisites();
  const bool speaks = held.exists && threadIdx.x % 8 == 0, reports = speaks && part == 0;
  posts += int64_t(held.number) * parts;
  if (speaks) posts[part].post(found);
  __syncwarp();
  // While this block waits, memory can work for one that is `ahead` blocks later. Strassen's planes would push that out
  // of L2 again.
  if (const unsigned later = blockIdx.x + ahead; !Strassen && later < gridDim.x)
    HeldLine<BTransposed>(a, b, m, n, k, later / parts).prefetch(later % parts);
  const Line line = scaled_line(gather(posts, held.exists ? parts : 0), k, held.in_b, reports, verdict);
  if (reports) lines[held.number] = line;

  const Plane whole = {m, n, cdiv(k, 128)};
  const auto row_at = [&](int first_row, const Plane& plane, int index, int step) {
    const int within = held.in_b ? index % TileN : index % TileM, tile = held.in_b ? TileN : TileM;
    return pool + 8 * int64_t(first_row + plane.row(held.in_b, tile, index - within, step) + within);
  };
#pragma unroll 1
  for (int pair = part; pair < cdiv(k, 256); pair += parts) {
    if (pair >= parts) held.load(pair);
#pragma unroll 1
    for (int step = 2 * pair; held.exists && step < min(2 * pair + 2, whole.steps); ++step) {
      held.read(step % 2, values);
      row_at(0, whole, held.index, step)[threadIdx.x % 8] = magnitudes(values, line);
      if (!Strassen)
        write_residues(values, line.scale(), row_at(planes_row, whole, held.index, step) + threadIdx.x % 8,
                       8 * int64_t(whole.rows()));
    }
    if constexpr (Strassen) {
      const Plane half = whole.halved();
      uint4* const row = row_at(planes_row, half, held.index / 2, pair);
      write_forms(held, line.scale(), held.index / 2 < (held.in_b ? half.n : half.m),
                  reinterpret_cast<uint32_t*>(row), 32 * int64_t(half.rows()));
    }
  }
}
