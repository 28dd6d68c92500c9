// The moduli, and the arithmetic that takes integers to residues and back. docs/modular.md explains the method, and
// tests/modular_model.py is the same arithmetic in NumPy.
#pragma once
#include <stdint.h>

#include <type_traits>

constexpr int moduli_count = 14;
// Their product P is 2^110.2. Rows and columns are scaled to a 2-norm of at most this, which is just under
// sqrt(P / 2), so that every element of the integer product lies within P / 2 of zero.
constexpr double largest_norm = 2.69e16;

struct Modulus {
  uint32_t p;
  uint32_t inverse;  // of p, modulo 2^32
  uint32_t undo;     // multiplying by this cancels the factor that `reduce` brings in
  uint32_t multiplier, rounding;

  // Montgomery's reduction gives a number of at most p that is x times a constant, modulo p: the high word of
  // (x times the inverse) times p. The top half of the first product is enough for that, and is quicker to multiply.
  // The first product is x's fraction. Fractions may be added and subtracted, for an x from -2^22 to 255^2 x 2^16.
  __device__ uint32_t fraction(uint32_t x) const { return x * inverse; }
  // Takes one half of a word as the top of a fraction. The residue is in byte 2 of the result.
  template <int Half>
  __device__ uint32_t finish(uint32_t tops) const { return __dp2a_lo(tops, multiplier << 8 * Half, rounding); }
  __device__ uint32_t reduce(uint32_t x) const { return finish<1>(fraction(x)); }
};

__host__ __device__ constexpr Modulus modulus(int index) {
  constexpr uint32_t coprimes[moduli_count] = {256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199};
  const uint32_t p = coprimes[index];
  if (p == 256) return {p, 1 << 24, 1, 255, 0xFFFF};  // it has no inverse, and these make `reduce` keep the low byte
  uint32_t inverse = p;
  for (int i = 0; i < 4; ++i) inverse *= 2 - p * inverse;  // Newton's method doubles the right bits
  return {p, inverse, p - uint32_t((uint64_t(1) << 32) % p), p, 384};
}

// Calls work(constant) for each modulus, with its index as a std::integral_constant.
template <int Index = 0, class Do>
__device__ inline void for_each_modulus(Do work) {
  work(std::integral_constant<int, Index>{});
  if constexpr (Index + 1 < moduli_count) for_each_modulus<Index + 1>(work);
}

// Byte 2 of four words, in one.
__device__ inline uint32_t pack_bytes(uint32_t first, uint32_t second, uint32_t third, uint32_t fourth) {
  return __byte_perm(__byte_perm(first, second, 0x62), __byte_perm(third, fourth, 0x62), 0x5410);
}

// Four powers of 256 modulo p, from 256^first on, as the bytes of a word.
__host__ __device__ constexpr uint32_t byte_weights(uint32_t p, int first) {
  uint32_t weights = 0;
  for (int i = 0; i < 4; ++i) weights |= uint32_t((uint64_t(1) << 8 * (first + i)) % p) << 8 * i;
  return weights;
}

// Added to a scaled value, this makes it positive.
constexpr uint64_t value_bias = uint64_t(1) << 55;

template <int Index>
__device__ inline uint32_t fraction_of(uint64_t biased) {
  constexpr Modulus m = modulus(Index);
  constexpr uint32_t low = byte_weights(m.p, 0), high = byte_weights(m.p, 4), unbias = m.p - value_bias % m.p;
  if constexpr (m.p == 256) return m.fraction(biased);
  else return m.fraction(__dp4a(uint32_t(biased), low, __dp4a(uint32_t(biased >> 32), high, unbias)));
}

using Wide = unsigned __int128;

__host__ __device__ constexpr Wide product_of_moduli() {
  Wide product = 1;
  for (int index = 0; index < moduli_count; ++index) product *= modulus(index).p;
  return product;
}

static_assert(2.001 * largest_norm * largest_norm < double(product_of_moduli()) && largest_norm < value_bias);

// What a residue of the product counts for, by the Chinese remainder theorem. The residue has been through `reduce`
// three times: in A, in B, and after the product.
__host__ __device__ constexpr Wide weight(int index) {
  const Modulus m = modulus(index);
  const Wide others = product_of_moduli() / m.p;
  const uint32_t wanted = m.undo * m.undo * m.undo % m.p, remainder = others % m.p;
  uint32_t factor = 1;
  while (factor * remainder % m.p != wanted) ++factor;
  return factor * others;
}

// An integer of 111 bits as three doubles of 37 bits. A sum of 14 residues of up to 11 bits times such parts is exact.
struct Parts {
  double high, middle, low;
};

__host__ __device__ constexpr Parts parts_of(Wide value, double scale) {
  constexpr uint64_t mask = (uint64_t(1) << 37) - 1;
  return {uint64_t(value >> 74) * 0x1p74 * scale, (uint64_t(value >> 37) & mask) * 0x1p37 * scale,
          (uint64_t(value) & mask) * scale};
}

// Rebuilds an integer from its residues, exactly, and rounds it once.
class Rebuilder {
  Parts sum = {};

 public:
  // A residue in the low word of a double is itself times 2^-1074, which saves converting it. The weights are scaled
  // by 2^900 to match, so the result is the integer times 2 to this power.
  static constexpr int exponent = -174;

  template <int Index>
  __device__ void add(uint32_t residue) {
    constexpr Parts w = parts_of(weight(Index), 0x1p900);
    const double tiny = __hiloint2double(0, residue);
    sum = {fma(tiny, w.high, sum.high), fma(tiny, w.middle, sum.middle), fma(tiny, w.low, sum.low)};
  }

  __device__ double result() const {
    constexpr Parts p = parts_of(product_of_moduli(), 0x1p-174);
    const double wraps = rint(sum.high * (1 / p.high));
    const double high = fma(-wraps, p.high, sum.high), middle = fma(-wraps, p.middle, sum.middle);
    const double rounded = high + middle, lost = middle - (rounded - high);
    return rounded + (lost + fma(-wraps, p.low, sum.low));
  }
};
