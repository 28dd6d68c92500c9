// Adds fp64 on the int8 tensor cores: one exact product for each modulus, reduced to a byte as it leaves the
// accumulators. Before them, where the norms cannot vouch for the operands, the guard runs one product of magnitudes.
#include "gemm/hopper/main_loop.cuh"
#include "gemm/hopper/output.cuh"
#include "lines.cuh"
#include "moduli.cuh"
#include "strassen.cuh"

// Multiplies the planes that convert.cu wrote, which start at `first_row`. There are `Forms` for each modulus. Rows
// past an operand's end belong to something else, and only reach sums that are never used.
template <class Shape, int Forms>
struct Planes : Plain<uint8_t> {
  Plane plane;
  int first_row;

  __device__ Place a_place(const Work& work, const Pass&, int step, int top) const {
    return {first_row + work.layer * plane.rows() + plane.row(false, Shape::tile_m, top, step), 0};
  }
  __device__ Place b_place(const Work& work, const Pass&, int step, int left) const {
    const int layer = Forms == 1 ? work.layer : work.layer / Forms * Forms + partner_in_b(work.layer % Forms);
    return {first_row + layer * plane.rows() + plane.row(true, Shape::tile_n, left, step), 0};
  }
};

// The pool has rows past the end of every plane, so each tile is loaded whole.
__device__ inline Operand in_pool(const CUtensorMap& map) { return {map, nullptr, INT32_MAX}; }

struct ModulusTable {
  Modulus at[moduli_count] = {};
  __host__ __device__ constexpr ModulusTable() {
    for (int index = 0; index < moduli_count; ++index) at[index] = modulus(index);
  }
};
__constant__ ModulusTable moduli;

// 32 bits hold the sum of 2^16 products of bytes. A longer k goes in passes, each of which ends with a reduction.
template <class Shape, int Forms>
struct LongPlanes : Planes<Shape, Forms> {
  int first_modulus;

  template <class Run>
  __device__ void for_each_pass(const Work& work, Run run) const {
    constexpr int most = (1 << 16) / 128;
    const Modulus own = moduli.at[first_modulus + work.layer / Forms];
    for (int first = 0; first < work.steps; first += most)
      run(Pass{first, min(most, work.steps - first)}, [&](uint32_t sum) { return (own.reduce(sum) >> 16) * own.undo; });
  }
};

// The tensor cores stand idle during `take`. So it only starts each reduction, which leaves 16 bits, and the rest is
// done while they work on the next tile.
template <int Count, int Forms>
class ResidueEpilogue {
  uint4* const residues;
  const Patches patches;
  const int first_layer;
  uint32_t tops[Count / 2];
  uint4* to;
  int index;        // of their modulus
  int waiting = 0;  // patches

 public:
  __device__ ResidueEpilogue(uint4* residues, const Plane& plane, int first_modulus)
      : residues(residues), patches(plane.m, plane.n), first_layer(first_modulus * Forms) {}

  __device__ void meanwhile() {
    if (waiting <= 0) return;
    const Modulus own = moduli.at[index];
    const auto word = [&](int i) {
      return pack_bytes(own.finish<0>(tops[i]), own.finish<1>(tops[i]), own.finish<0>(tops[i + 1]),
                        own.finish<1>(tops[i + 1]));
    };
#pragma unroll
    for (int i = 0; i < Count / 2; i += 8)
      if (i / 8 < waiting) __stcs(to + 4 * i, uint4{word(i), word(i + 2), word(i + 4), word(i + 6)});
    waiting = 0;
  }

  __device__ void take(const uint32_t (&acc)[Count], const Work& work, int top, int left) {
    index = (first_layer + work.layer) / Forms;
    const Modulus own = moduli.at[index];
#pragma unroll
    for (int i = 0; i < Count; i += 2)
      tops[i / 2] = __byte_perm(own.fraction(acc[i]), own.fraction(acc[i + 1]), 0x7632);
    to = residues + patches.offset(first_layer + work.layer, top / 16, left / 32) + threadIdx.x % 32;
    waiting = top / 16 < patches.down ? patches.across - left / 32 : 0;
    if (work.is_last) meanwhile();
  }
};

// Makes the residues for `count` moduli, from `first` on.
template <bool Strassen, bool LongK, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
multiply_residues(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, uint4* residues,
                  const Verdict* verdict, int m, int n, int k, int planes_row, int first, int count) {
  using Shape = Tiling<Tiles...>;
  constexpr int forms = Strassen ? strassen_forms : 1;
  await_prerequisites();
  if (verdict->gives_up(m, n)) return;
  const Plane whole = {m, n, cdiv(k, 128)}, plane = Strassen ? whole.halved() : whole;
  const LongPlanes<Shape, forms> long_recipe = {{{}, plane, planes_row + first * forms * plane.rows()}, first};
  const std::conditional_t<LongK, LongPlanes<Shape, forms>, Planes<Shape, forms>> recipe = long_recipe;
  main_loop<Shape>(in_pool(a), in_pool(b), Shape::grid(plane.m, plane.n, plane.steps, count * forms), recipe,
                   [&](int) { return ResidueEpilogue<Shape::tile_n / 2, forms>(residues, plane, first); });
}

// Marks the cells in which some row and column may be too far apart for the integers to be accurate.
struct GuardEpilogue {
  const Line* lines;
  Verdict* verdict;
  uint32_t* is_native;
  int m, n;
  float least;

  // Magnitudes were rounded up, so a sum of zero means that no two values meet, and then nothing can be lost.
  __device__ bool is_safe(uint32_t sum, const Line& row, const Line& col) const {
    const int worst = max(row.kind, col.kind);
    const float cosine = (float(sum) - row.excess - col.excess) * row.level * col.level;
    return (worst != Line::unusable) & (worst == Line::exact | sum == 0 | cosine >= least);
  }

  __device__ void meanwhile() const {}

  template <int Count>
  __device__ void take(const uint32_t (&acc)[Count], const Work&, int top, int left) const {
    if (top >= m) return;
    const int row = top + lane_row();
    const Line rows[2] = {lines[min(row, m - 1)], lines[min(row + 8, m - 1)]};
#pragma unroll
    for (int first = 0; first < Count; first += cell_n / 2) {
      bool is_doubtful = false;
#pragma unroll
      for (int i = first; i < first + cell_n / 2; ++i) {
        const int col = left + lane_col() + col_of(i);
        is_doubtful |= row + row_of(i) < m & col < n & !is_safe(acc[i], rows[i / 2 % 2], lines[m + min(col, n - 1)]);
      }
      if (__any_sync(~0u, is_doubtful) && threadIdx.x % 32 == 0) {
        const int64_t cell = int64_t(top / cell_m) * cdiv(n, cell_n) + (left + col_of(first)) / cell_n;
        if (!atomicExch(is_native + cell, 1)) atomicAdd(&verdict->native_cells, 1);
      }
    }
  }
};

template <int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
multiply_magnitudes(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, const Line* lines,
                    Verdict* verdict, uint32_t* is_native, int m, int n, int k) {
  using Shape = Tiling<Tiles...>;
  static_assert(Shape::tile_n % cell_n == 0);
  await_prerequisites();
  if (!verdict->needs_guard_product(k)) return;
  const int steps = cdiv(k, 128);
  main_loop<Shape>(in_pool(a), in_pool(b), Shape::grid(m, n, steps), Planes<Shape, 1>{{}, {m, n, steps}, 0},
                   [&](int) { return GuardEpilogue{lines, verdict, is_native, m, n, least_cosine(k)}; });
}
