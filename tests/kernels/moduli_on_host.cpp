// Takes products of integers through moduli.cuh and strassen.cuh, and counts those that differ from 128-bit arithmetic.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <random>

#define __device__
#define __host__
uint32_t __byte_perm(uint32_t, uint32_t, uint32_t);

uint32_t __dp2a_lo(uint32_t a, uint32_t b, uint32_t sum) {
  return sum + (a & 0xFFFF) * (b & 255) + (a >> 16) * (b >> 8 & 255);
}

uint32_t __dp4a(uint32_t a, uint32_t b, uint32_t sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += (a >> bit & 255) * (b >> bit & 255);
  return sum;
}

double __hiloint2double(uint32_t high, uint32_t low) {
  const uint64_t bits = uint64_t(high) << 32 | low;
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

#include "gemm/modular/moduli.cuh"
#include "gemm/modular/strassen.cuh"

using Matrix = int64_t[2][2];

template <int Index>
Quarters fractions(const Matrix& values) {
  Quarters found;
  for (int i = 0; i < 4; ++i) found.at[i / 2][i % 2] = fraction_of<Index>(values[i / 2][i % 2] + value_bias);
  return found;
}

// Counts the wrong elements of a b, made plainly and by Strassen's products. A multiple of each modulus, up to `extra`,
// stands for the rest of a long sum.
int wrong_elements(const Matrix& a, const Matrix& b, uint32_t extra = 0) {
  Rebuilder plain[4], by_strassen[4];
  for_each_modulus([&](auto constant) {
    constexpr int index = decltype(constant)::value;
    constexpr Modulus own = modulus(index);
    const auto times = [&](uint32_t x, uint32_t y) { return uint8_t(own.finish<1>(x) >> 16) * uint8_t(own.finish<1>(y) >> 16); };
    const auto reduced = [&](uint32_t sum) { return uint8_t(own.reduce(sum + extra / own.p * own.p) >> 16); };
    const Quarters x = fractions<index>(a), y = fractions<index>(b);
    const Quarters sums = from_products([&](int i) { return reduced(times(x.form(i), y.form(partner_in_b(i)))); }, own.p);
    for (int i = 0; i < 4; ++i) {
      const uint32_t carried = reduced(times(x.at[i / 2][0], y.at[0][i % 2])) * own.undo;  // as in a long k's passes
      plain[i].add<index>(reduced(carried + times(x.at[i / 2][1], y.at[1][i % 2])));
      by_strassen[i].add<index>(sums.at[i / 2][i % 2]);
    }
  });
  int wrong = 0;
  for (int i = 0; i < 4; ++i) {
    const double exact = __int128(a[i / 2][0]) * b[0][i % 2] + __int128(a[i / 2][1]) * b[1][i % 2];
    for (const Rebuilder& each : {plain[i], by_strassen[i]}) wrong += std::ldexp(each.result(), -Rebuilder::exponent) != exact;
  }
  return wrong;
}

int main() {
  const int64_t most = largest_norm;
  int wrong = wrong_elements({{most}, {}}, {{most, -most}, {}}) + wrong_elements({{most}, {0, -most}}, {{most}, {0, most}});
  std::mt19937_64 random(1);
  const auto draw = [&] { return int64_t(random()) >> (10 + random() % 54); };
  for (int i = 0; i < 50000; ++i) {
    const uint32_t longest = 255u * 255 * 65535, extra = i % 2 ? longest : random() % longest;
    wrong += wrong_elements({{draw(), draw()}, {draw(), draw()}}, {{draw(), draw()}, {draw(), draw()}}, extra);
  }
  std::printf("%d wrong\n", wrong);
}
