// Takes dot products of integers through moduli.cuh, and counts those that differ from 128-bit arithmetic.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <random>

#define __device__
#define __host__
uint32_t __byte_perm(uint32_t, uint32_t, uint32_t);
uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t(a) * b >> 32; }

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

bool is_right(const int64_t (&a)[4], const int64_t (&b)[4]) {
  Rebuilder rebuilt;
  for_each_modulus([&](auto constant) {
    constexpr int index = decltype(constant)::value;
    constexpr Modulus own = modulus(index);
    uint32_t sum = 0;
    for (int i = 0; i < 4; ++i) {
      sum += uint8_t(residue_of<index>(a[i] + value_bias)) * uint8_t(residue_of<index>(b[i] + value_bias));
      if (i == 1) sum = own.reduce(sum) * own.undo;  // as between the passes of a long k
    }
    rebuilt.add<index>(own.reduce(sum));
  });
  __int128 exact = 0;
  for (int i = 0; i < 4; ++i) exact += __int128(a[i]) * b[i];
  return std::ldexp(rebuilt.result(), -Rebuilder::exponent) == double(exact);
}

int main() {
  const int64_t most = largest_norm;
  int wrong = !is_right({most}, {most}) + !is_right({most}, {-most}) + !is_right({}, {most});
  std::mt19937_64 random(1);
  const auto draw = [&] { return int64_t(random()) >> (10 + random() % 54); };
  for (int i = 0; i < 100000; ++i) wrong += !is_right({draw(), draw(), draw(), draw()}, {draw(), draw(), draw(), draw()});
  std::printf("%d wrong\n", wrong);
}
