// Strassen's seven products in place of eight. Residues add exactly and are bytes again, so this costs no accuracy.
// Any partition will do: the quarters are the even and odd lines, in the even and odd steps of k.
#pragma once
#include <stdint.h>

constexpr int strassen_forms = 7;

// One element from each quarter of a matrix, by row and column.
struct Quarters {
  uint32_t at[2][2];

  // The sums that are multiplied. They are the same for A and B, but B's are taken in another order.
  __device__ uint32_t form(int index) const {
    const uint32_t forms[strassen_forms] = {
        at[0][0] + at[1][1], at[1][0] + at[1][1], at[0][0], at[1][1],
        at[0][0] + at[0][1], at[1][0] - at[0][0], at[0][1] - at[1][1],
    };
    return forms[index];
  }
};

// The form of B that this form of A is multiplied by.
__device__ constexpr int partner_in_b(int form) { return 0x1435620 >> 4 * form & 15; }

// C's residues, from those of the products. Adding the modulus keeps a difference positive.
template <class Product>
__device__ inline Quarters from_products(Product product, uint32_t p) {
  return {{{product(0) + product(3) - product(4) + product(6) + p, product(2) + product(4)},
           {product(1) + product(3), product(0) - product(1) + product(2) + product(5) + p}}};
}
