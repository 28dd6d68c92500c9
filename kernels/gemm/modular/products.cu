// Adds fp64 on the int8 tensor cores: one exact product for each modulus, reduced to a byte as it leaves the
// accumulators. Before them, where the survey cannot vouch for the operands, the guard runs one product of magnitudes.
#include "gemm/hopper/main_loop.cuh"
#include "gemm/hopper/output.cuh"
#include "lines.cuh"
#include "moduli.cuh"

// Multiplies the planes that convert.cu wrote, from `first_plane` on. Rows past an operand's end belong to its next
// step, and only reach sums that are never used.
struct Planes : Plain<uint8_t> {
  int m, n, steps, first_plane;

  __device__ Place a_place(const Work& work, const Pass&, int step, int top) const {
    return {((first_plane + work.layer) * steps + step) * m + top, 0};
  }
  __device__ Place b_place(const Work& work, const Pass&, int step, int left) const {
    return {((first_plane + work.layer) * steps + step) * n + left, 0};
  }
};

struct ModulusTable {
  Modulus at[moduli_count] = {};
  __host__ __device__ constexpr ModulusTable() {
    for (int index = 0; index < moduli_count; ++index) at[index] = modulus(index);
  }
};
__constant__ ModulusTable moduli;

// 32 bits hold the sum of 2^16 products of bytes. A longer k goes in passes, each of which ends with a reduction.
struct LongPlanes : Planes {
  template <class Run>
  __device__ void for_each_pass(const Work& work, Run run) const {
    constexpr int most = (1 << 16) / depth;
    const Modulus own = moduli.at[work.layer];
    for (int first = 0; first < steps; first += most)
      run(Pass{first, min(most, steps - first)}, [&](uint32_t sum) { return own.reduce(sum) * own.undo; });
  }
};

struct ResidueEpilogue {
  uint4* residues;
  Patches patches;

  __device__ void meanwhile() const {}

  template <int Count>
  __device__ void take(const uint32_t (&acc)[Count], const Work& work, int top, int left) const {
    if (top / 16 >= patches.down) return;
    const Modulus own = moduli.at[work.layer];
    const auto word = [&](int i) {
      return pack_bytes(own.reduce(acc[i]), own.reduce(acc[i + 1]), own.reduce(acc[i + 2]), own.reduce(acc[i + 3]));
    };
    uint4* const to = residues + patches.offset(work.layer, top / 16, left / 32);
#pragma unroll
    for (int i = 0; i < Count; i += 16)
      if (left / 32 + i / 16 < patches.across) __stcs(to + 2 * i, uint4{word(i), word(i + 4), word(i + 8), word(i + 12)});
  }
};

template <bool LongK, int... Tiles>
__global__ void __launch_bounds__(Tiling<Tiles...>::threads, 1) __cluster_dims__(Tiling<Tiles...>::cluster)
multiply_residues(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, uint4* residues,
                  const Verdict* verdict, int m, int n, int k) {
  using Shape = Tiling<Tiles...>;
  await_prerequisites();
  if (verdict->gives_up(m, n)) return;
  const int steps = cdiv(k, 128);
  const std::conditional_t<LongK, LongPlanes, Planes> recipe = {Planes{{}, m, n, steps, 0}};
  main_loop<Shape>(a, b, m, n, Shape::grid(m, n, steps, moduli_count), recipe,
                   [&](int) { return ResidueEpilogue{residues, {m, n}}; });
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
  main_loop<Shape>(a, b, m, n, Shape::grid(m, n, steps), Planes{{}, m, n, steps, moduli_count},
                   [&](int) { return GuardEpilogue{lines, verdict, is_native, m, n, least_cosine(k)}; });
}
