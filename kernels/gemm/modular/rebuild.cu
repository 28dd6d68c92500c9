// Rebuilds C from its residues, and takes the scales out again. A warp makes one patch of 16 x 32.
#include "gemm/hopper/output.cuh"
#include "lines.cuh"
#include "moduli.cuh"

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

template <bool Accumulate>
__global__ void __launch_bounds__(128, 4)
rebuild(const uint4* residues, double* c, const Line* lines, const Verdict* verdict, const uint32_t* is_native,
        int m, int n) {
  launch_dependents();
  await_prerequisites();
  const Patches patches(m, n);
  const unsigned patch = blockIdx.x * 4 + threadIdx.x / 32;
  const int top = patch / patches.across * 16, left = patch % patches.across * 32;
  if (top >= m || verdict->gives_up(m, n)) return;

  Pack<uint32_t> bytes[moduli_count];
#pragma unroll
  for (int index = 0; index < moduli_count; ++index)
    reinterpret_cast<uint4&>(bytes[index]) = __ldcs(residues + patches.offset(index, top / 16, left / 32));
  if (is_native[int64_t(top / cell_m) * cdiv(n, cell_n) + left / cell_n]) return;

#pragma unroll
  for (int i = 0; i < 16; i += 2) {
    const int row = top + lane_row() + row_of(i), col = left + lane_col() + col_of(i);
    Pack<double> pair;
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      Rebuilder integer;
      for_each_modulus([&](auto constant) {
        constexpr int index = decltype(constant)::value;
        integer.add<index>(__byte_perm(bytes[index].at[i / 4], 0, 0x4440 + (i + j) % 4));
      });
      pair.at[j] = unscaled(integer.result(), lines[min(row, m - 1)], lines[m + min(col + j, n - 1)]);
    }
    if (row >= m || col >= n) continue;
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
}
