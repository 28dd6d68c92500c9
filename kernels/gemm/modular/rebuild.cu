// Rebuilds C from its residues, and takes the scales out again.
#include "gemm/hopper/output.cuh"
#include "lines.cuh"
#include "moduli.cuh"
#include "strassen.cuh"

__device__ inline double unscaled(double rebuilt, Line row, Line col) {
  // Division by Newton's method. The operator would add a slow path for ranges that cannot occur here.
  const float factors = row.factor * col.factor;
  const double divisor = factors, rough = __fdividef(1, factors);
  const double reciprocal = fma(fma(-rough, divisor, 1.0), rough, rough);
  const double first = rebuilt * reciprocal, quotient = fma(fma(-first, divisor, rebuilt), reciprocal, first);
  // In two halves, because the whole power of two may not be a double.
  const int exponent = -Rebuilder::exponent - row.shift - col.shift;
  return __dmul_rn(quotient * power_of_two(exponent >> 1), power_of_two(exponent - (exponent >> 1)));
}

// Writes two neighbouring elements of C, or as many as lie inside it.
template <bool Accumulate>
__device__ inline void write_pair(const Rebuilder (&integers)[2], double* c, const Line* lines, int m, int n,
                                  int row, int col) {
  Pack<double> pair;
#pragma unroll
  for (int j = 0; j < 2; ++j)
    pair.at[j] = unscaled(integers[j].result(), lines[min(row, m - 1)], lines[m + min(col + j, n - 1)]);
  if (row >= m || col >= n) return;
  double* const to = c + int64_t(row) * n + col;
  if (n % 2 == 0) {
    Pack<double>& both = *reinterpret_cast<Pack<double>*>(to);
    if (Accumulate) pair = {{pair.at[0] + both.at[0], pair.at[1] + both.at[1]}};
    both = pair;
  } else {
    to[0] = Accumulate ? pair.at[0] + to[0] : pair.at[0];
    if (col + 1 < n) to[1] = Accumulate ? pair.at[1] + to[1] : pair.at[1];
  }
}

__device__ inline uint32_t byte_of(uint32_t word, int byte) { return __byte_perm(word, 0, 0x4440 + byte); }

// A warp makes one patch of 16 x 32.
template <bool Accumulate>
__global__ void __launch_bounds__(128, 4)
rebuild(const uint4* residues, double* c, const Line* lines, const Verdict* verdict, const uint32_t* is_native,
        int m, int n) {
  launch_dependents();
  await_prerequisites();
  const Patches patches(m, n);
  const unsigned patch = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = patch / patches.across * 16, left = patch % patches.across * 32;
  if (top >= m || verdict->gives_up(m, n)) return;

  Pack<uint32_t> bytes[moduli_count];
#pragma unroll
  for (int index = 0; index < moduli_count; ++index)
    reinterpret_cast<uint4&>(bytes[index]) = __ldcs(residues + patches.offset(index, top / 16, left / 32) + lane);
  if (is_native[int64_t(top / cell_m) * cdiv(n, cell_n) + left / cell_n]) return;

#pragma unroll
  for (int i = 0; i < 16; i += 2) {
    Rebuilder integers[2];
    for_each_modulus([&](auto constant) {
      constexpr int index = decltype(constant)::value;
#pragma unroll
      for (int j = 0; j < 2; ++j) integers[j].add<index>(byte_of(bytes[index].at[i / 4], (i + j) % 4));
    });
    write_pair<Accumulate>(integers, c, lines, m, n, top + lane_row() + row_of(i), left + lane_col() + col_of(i));
  }
}

// The same from Strassen's products, each of whose elements stands for 2 x 2 of C. A block takes one patch of each
// product, and a thread one word of that.
template <bool Accumulate>
__global__ void __launch_bounds__(128, 3)
rebuild_quarters(const uint4* residues, double* c, const Line* lines, const Verdict* verdict, const uint32_t* is_native,
                 int m, int n) {
  launch_dependents();
  await_prerequisites();
  const Patches patches(cdiv(m, 2), cdiv(n, 2));
  const int top = blockIdx.x / patches.across * 16, left = blockIdx.x % patches.across * 32;
  if (verdict->gives_up(m, n)) return;

  uint32_t words[moduli_count][strassen_forms];
  const uint32_t* from = reinterpret_cast<const uint32_t*>(residues + patches.offset(0, top / 16, left / 32)) + threadIdx.x;
#pragma unroll
  for (int layer = 0; layer < moduli_count * strassen_forms; ++layer, from += 4 * patches.offset(1, 0, 0))
    words[layer / strassen_forms][layer % strassen_forms] = __ldcs(from);
  if (is_native[int64_t(2 * top / cell_m) * cdiv(n, cell_n) + 2 * left / cell_n]) return;

  const int owner = threadIdx.x / 4;  // the lane whose sums these were
  const int row = top + owner / 4, col = left + owner % 4 * 2 + col_of(threadIdx.x % 4 * 4);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    Rebuilder integers[2][2];
    for_each_modulus([&](auto constant) {
      constexpr int index = decltype(constant)::value;
      const Quarters sums = from_products([&](int form) { return byte_of(words[index][form], i); }, modulus(index).p);
#pragma unroll
      for (int j = 0; j < 4; ++j) integers[j / 2][j % 2].add<index>(sums.at[j / 2][j % 2]);
    });
#pragma unroll
    for (int j = 0; j < 2; ++j)
      write_pair<Accumulate>(integers[j], c, lines, m, n, 2 * (row + row_of(i)) + j, 2 * (col + col_of(i)));
  }
}
