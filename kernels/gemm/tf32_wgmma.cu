// Adds Hopper's warpgroup products to tf32.cu. wgmma takes one operand from registers, in any order that we like, and
// one from shared memory, with k along its rows. Only A is always stored so, and so the roles are swapped: B is cut
// into halves in registers, A in shared memory, and a thread's sums are a part of C transposed.
#include "common/mma.cuh"
#include "halves.cuh"

// Adds a product of 64 columns of B and Rows rows of A, over 8 values of k, to d. With `first`, d starts from zero.
template <int Rows>
__device__ inline void wgmma_tf32(float (&d)[Rows / 2], const uint32_t* b, uint64_t a, bool first) {
#define SUMS(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define OPERANDS "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "l"(a), "r"(int(first))
  if constexpr (Rows == 32)
    asm volatile("{ .reg .pred adds; setp.eq.b32 adds, %21, 0; wgmma.mma_async.sync.aligned.m64n32k8.f32.tf32.tf32"
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15},"
                 " {%16, %17, %18, %19}, %20, adds, 1, 1; }"
                 : SUMS(0), SUMS(8) : OPERANDS);
  else
    asm volatile("{ .reg .pred adds; setp.eq.b32 adds, %37, 0; wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32"
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20,"
                 " %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, adds, 1, 1; }"
                 : SUMS(0), SUMS(8), SUMS(16), SUMS(24) : OPERANDS);
#undef SUMS
#undef OPERANDS
}

// Describes rows of 128 bytes with the 128-byte swizzle, which is how a Tile of 32 floats across lies.
__device__ inline uint64_t descriptor_of(const void* tile) {
  return (uint32_t(__cvta_generic_to_shared(tile)) & 0x3FFFF) >> 4 | 1 << 16 | uint64_t(1024 >> 4) << 32 | 1ull << 62;
}

// Keeps the compiler from moving the use of these registers across a fence or a wait.
template <int N>
__device__ inline void pin(float (&values)[N]) {
#pragma unroll
  for (float& value : values) asm volatile("" : "+f"(value)::"memory");
}

template <int N>
__device__ inline void pin(uint32_t (&values)[N]) {
#pragma unroll
  for (uint32_t& value : values) asm volatile("" : "+r"(value)::"memory");
}

// Starts the twelve products of a stage. The small ones go first, while truncation still keeps their bits.
template <int Rows>
__device__ inline void start_products(float (&part)[Rows / 2], Halves<16>& b, uint64_t a_high, uint64_t a_low) {
  pin(b.high);
  pin(b.low);
  pin(part);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) {  // a descriptor counts in units of 16 bytes, and a slice has two
    wgmma_tf32<Rows>(part, b.high + 4 * slice, a_low + 2 * slice, slice == 0);
    wgmma_tf32<Rows>(part, b.low + 4 * slice, a_high + 2 * slice, false);
  }
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) wgmma_tf32<Rows>(part, b.high + 4 * slice, a_high + 2 * slice, false);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Cuts the values that this thread copied into `high`, which keeps their high halves. That needs no barrier.
template <int Vector, int Rows>
__device__ inline void cut_own_copies(Tile<float, Rows, 32, 16>& high, Tile<float, Rows, 32, 16>& low) {
  using Piece = Pack<uint32_t, Vector>;
  constexpr int across = 32 / Vector, down = 128 / across;
  const int row = threadIdx.x / across, col = threadIdx.x % across * Vector;
  Piece pieces[Rows / down];
#pragma unroll
  for (int i = 0; i < Rows / down; ++i) pieces[i] = reinterpret_cast<Piece&>(high.at(row + i * down, col));
#pragma unroll
  for (int i = 0; i < Rows / down; ++i) {
    Halves<Vector> halves;
    halves.cut(pieces[i].at);
    Piece highs, lows;
#pragma unroll
    for (int j = 0; j < Vector; ++j) {
      highs.at[j] = halves.high[j];
      lows.at[j] = halves.low[j];
    }
    reinterpret_cast<Piece&>(high.at(row + i * down, col)) = highs;
    reinterpret_cast<Piece&>(low.at(row + i * down, col)) = lows;
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Each group is one warpgroup, and a warp makes a quarter of the tile's columns: 16 for each of `wide` products.
template <int TileM, int TileN, int Stages, int VectorA, int VectorB, bool BTransposed, bool Accumulate,
          int Groups, bool Split>
__global__ void __launch_bounds__(Groups * 128, 1)
tf32_wgmma_gemm(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c,
                int64_t m, int64_t n, int64_t k) {
  constexpr int wide = TileN / 64, tile_k = 32;
  using Workers = Team<128, Groups, Split>;
  using ATile = Tile<float, TileM, tile_k, 16>;
  using BTile = std::conditional_t<BTransposed, Tile<float, TileN, tile_k, 16>, Tile<float, tile_k, TileN, 32>>;
  struct Ring { ATile a[Stages], a_low[2]; BTile b[Stages]; };
  extern __shared__ __align__(1024) unsigned char rings[];
  // The shuffle tells the compiler that a warp agrees, so that descriptors stay in uniform registers.
  Ring& ring = reinterpret_cast<Ring*>(rings)[__shfl_sync(~0u, Workers::group(), 0)];

  const Corner corner(m, n, TileM, TileN);
  const int lane = threadIdx.x % 32, left = threadIdx.x / 32 * 16 * wide;
  const int turns = cdiv(cdiv(k, tile_k), Workers::stride());
  const auto copy = [&](int stage, int turn) {
    const int64_t depth = int64_t(Workers::first_step() + turn * Workers::stride()) * tile_k;
    ring.a[stage].template copy<128, VectorA>(a, m, k, corner.top, depth);
    if constexpr (BTransposed) ring.b[stage].template copy<128, VectorB>(b, n, k, corner.left, depth);
    else ring.b[stage].template copy<128, VectorB>(b, k, n, depth, corner.left);
  };
  const auto fetch = [&](uint32_t (&held)[wide][4][4], BTile& tile) {
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      if constexpr (BTransposed) {
#pragma unroll
        for (int j = 0; j < wide; ++j)
          load_matrices<false>(held[j][slice], &tile.at(left + 16 * j + lane % 16, 8 * slice + lane / 16 * 4));
      } else {  // a lane takes neighbouring columns, two for each product, so that it can read them together
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          float& first = tile.at(8 * slice + 4 * half + lane % 4, left + lane / 4 * 2 * wide);
          const auto pack = reinterpret_cast<Pack<uint32_t, 2 * wide>&>(first);
#pragma unroll
          for (int i = 0; i < 2 * wide; ++i) held[i / 2][slice][2 * half + i % 2] = pack.at[i];
        }
      }
    }
  };

  for (int turn = 0; turn < Stages - 1; ++turn) {
    if (turn < turns) copy(turn, turn);
    commit_copies();
  }
  if constexpr (Split) launch_dependents();
  await_copies<Stages - 2>();
  cut_own_copies<VectorA>(ring.a[0], ring.a_low[0]);

  // Tensor cores truncate their sums. So each stage's start from zero, in `part`, and are then added with rounding.
  float sums[wide][TileM / 2] = {}, part[TileM / 2] = {};
  const auto finish_products = [&](int j) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(part);
#pragma unroll
    for (int i = 0; i < TileM / 2; ++i) sums[j][i] += part[i] * product_scale;
  };
  for (int turn = 0, reading = 0, spare = Stages - 1; turn < turns; ++turn) {
    Workers::sync_group();  // this stage is whole, and no warp still reads the one before
    const int next = reading + 1 == Stages ? 0 : reading + 1;
    const uint64_t a_high = descriptor_of(&ring.a[reading]), a_low = descriptor_of(&ring.a_low[turn % 2]);
    uint32_t held[wide][4][4];
    Halves<16> halves[wide];
    fetch(held, ring.b[reading]);
#pragma unroll
    for (int j = 0; j < wide; ++j) {
      halves[j].cut(held[j][0]);
      if (j > 0) finish_products(j - 1);
      start_products<TileM>(part, halves[j], a_high, a_low);
      if (j == 0) {
        copy(spare, turn + Stages - 1);
        commit_copies();
      }
    }
    await_copies<Stages - 2>();
    cut_own_copies<VectorA>(ring.a[next], ring.a_low[(turn + 1) % 2]);
    finish_products(wide - 1);
    spare = reading;
    reading = next;
  }
  await_copies<0>();

  if (any_not_finite<wide * TileM / 2>(sums[0]))
    return plain_tile<Workers, TileM, TileN, tile_k, BTransposed, Accumulate>(a, b, c, m, n, k, corner);

  // Sum 4i + 2h + e of a product belongs to row 8i + 2 (lane % 4) + e of C, and to the lane's column h of that product.
  constexpr int run = BTransposed ? 1 : 2 * wide;
  store_tile<Workers, float, TileM, TileN, run, 16, Accumulate>(c, m, n, corner, [&](auto put) {
#pragma unroll
    for (int i = 0; i < TileM / 4; ++i) {
      const int row = i / 2 * 8 + lane % 4 * 2 + i % 2;
      float own[2 * wide];
#pragma unroll
      for (int j = 0; j < 2 * wide; ++j) own[j] = sums[j / 2][i / 2 * 4 + j % 2 * 2 + i % 2];
#pragma unroll
      for (int j = 0; j < 2 * wide; j += run) put(row, left + 8 * j + lane / 4 * run, own + j);
    }
  });
}
