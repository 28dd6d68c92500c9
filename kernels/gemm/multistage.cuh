// The main loop of the portable products: tiles travel from global memory through a ring of stages in shared memory
// into two sets of registers, each level loading ahead while the next is in use.
#pragma once
#include "common/async_copy.cuh"
#include "common/dependent.cuh"

// Rows x Cols of a row-major matrix. To spread a column over the banks, the units of Swizzle bytes in every 128 are
// permuted by row. Swizzle = 0 pads the rows instead, which suits single elements but slows wide copies.
template <class T, int Rows, int Cols, int Swizzle>
struct alignas(128) Tile {
  T elements[Rows][Swizzle ? Cols : Cols + 16 / sizeof(T)];

  __device__ T& at(unsigned row, unsigned col) {
    if constexpr (Swizzle) {
      constexpr unsigned bytes = Cols * sizeof(T) < 128 ? Cols * sizeof(T) : 128;
      col ^= row / (128 / bytes) % (bytes / Swizzle) * (Swizzle / sizeof(T));
    }
    return elements[row][col];
  }

  // Copies from (top, left), Vector elements at a time, with zeros beyond the matrix's edges.
  // Transposed, the matrix holds the tile's columns as its rows.
  template <int Threads, int Vector, bool Transposed = false>
  __device__ void copy(const T* matrix, int64_t rows, int64_t cols, int64_t top, int64_t left) {
    constexpr int height = Transposed ? Cols : Rows, width = Transposed ? Rows : Cols;
    constexpr int across = width / Vector < Threads ? width / Vector : Threads, down = Threads / across;
    static_assert((height % down == 0 || down > height) && (!Transposed || Vector == 1));
    const int row = threadIdx.x / across, col = threadIdx.x % across * Vector;
    if (down > height && row >= height) return;  // a small tile has fewer vectors than there are threads
    const T* const first = matrix + (top + row) * cols + left + col;
    const int rows_left = max(min(rows - top, int64_t(height)), int64_t(0)) - row;
    const int cols_left = max(min(cols - left, int64_t(width)), int64_t(0)) - col;
    // Unrolled whole, the many addresses of a narrow copy would push sums out of the registers. Small tiles have more
    // registers to spare, unless their sums are doubles on the ordinary cores.
    constexpr bool is_small = Rows * Cols <= 2048 && Threads <= 64, is_short = height / down <= 4;
    constexpr int narrow_unrolled = Transposed && sizeof(T) == 8 ? 2 : is_short ? height : is_small ? 8 : 2;
    constexpr int unrolled = Vector * sizeof(T) == 16 ? height : narrow_unrolled;
#pragma unroll unrolled
    for (int i = 0; i < height; i += down)
#pragma unroll
      for (int j = 0; j < width; j += across * Vector)
        copy_async<Vector * sizeof(T)>(Transposed ? &at(col + j, row + i) : &at(row + i, col + j), first + i * cols + j,
                                       i < rows_left && j < cols_left ? Vector * sizeof(T) : 0);
  }
};

// The corner of this block's tile of C. Blocks go down bands of eight tiles, so that neighbours share operands in L2.
struct Corner {
  int64_t top, left;

  __device__ Corner(int64_t m, int64_t n, int tile_m, int tile_n, unsigned index = blockIdx.x) {
    const unsigned down = cdiv(m, tile_m), across = cdiv(n, tile_n);
    const unsigned band = index / across / 8 * 8, within = index - band * across;
    const unsigned height = min(8u, down - band);
    top = int64_t(band + within % height) * tile_m;
    left = int64_t(within / height) * tile_n;
  }
};

// Who works on one tile of C. A group of Threads threads covers the whole tile. Where tiles are too few to fill the
// card, several groups take the steps of k in turn: Groups of them in a block, along threadIdx.y, and with Split
// several blocks, along blockIdx.y.
template <int Threads, int Groups, bool Split>
struct Team {
  static constexpr int threads = Threads, groups = Groups;
  static constexpr bool split = Split;

  __device__ static int group() { return Groups > 1 ? threadIdx.y : 0; }
  __device__ static int part() { return Split ? blockIdx.y : 0; }
  __device__ static int thread() { return group() * Threads + threadIdx.x; }
  __device__ static int first_step() { return part() * Groups + group(); }
  __device__ static int stride() { return (Split ? gridDim.y : 1) * Groups; }

  __device__ static void sync_group() {
    if constexpr (Threads == 32) return __syncwarp();
#ifdef __CUDA_ARCH__
    // With a barrier each, groups drift apart, and one can multiply while another loads.
    if constexpr (Groups > 1) {
      asm volatile("bar.sync %0, %1;" ::"r"(group() + 1), "n"(Threads) : "memory");
      return;
    }
#endif
    __syncthreads();
  }
};

// Runs this group's share of the `depth` steps of k, in a ring of its own.
// copy_a(stage, step) and copy_b start to fill a stage; fetch(fragments, stage, slice) reads a slice of it.
template <class Team, class Stage, class Fragments, int Stages, int Slices,
          class CopyA, class CopyB, class Fetch, class Multiply>
__device__ inline void multistage(int depth, CopyA copy_a, CopyB copy_b, Fetch fetch, Multiply multiply) {
  static_assert(Stages >= 2 && Slices % 2 == 0);
  extern __shared__ __align__(128) unsigned char shared[];
  Stage* const stages = reinterpret_cast<Stage*>(shared) + Team::group() * Stages;
  // Steps beyond the end copy nothing but zeros. They keep the count of pending copies right, and let all groups take
  // the same number of turns.
  const int turns = cdiv(depth, Team::stride());
  const auto step_of = [](int turn) { return Team::first_step() + turn * Team::stride(); };
  // With this loop rolled, dmma_gemm from NVRTC is 2% slower on Hopper. Unrolled, it costs sm_100 a spill.
#if __CUDA_ARCH__ == 900
#pragma unroll
#endif
  for (int turn = 0; turn < Stages - 1; ++turn) {
    if (Team::groups == 1 || turn < turns) {  // groups often have fewer turns than stages
      copy_a(stages[turn], step_of(turn));
      copy_b(stages[turn], step_of(turn));
    }
    commit_copies();
  }
  if constexpr (Team::split) launch_dependents();
  await_copies<Stages - 2>();
  Team::sync_group();

  Fragments fragments[2];
  fetch(fragments[0], stages[0], 0);
  for (int turn = 0, reading = 0, spare = Stages - 1; turn < turns; ++turn) {
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) {
      if (slice == Slices - 1) {  // the last slice is in registers, so the barrier hides behind its arithmetic
        await_copies<Stages - 2>();
        Team::sync_group();
        spare = reading;
        reading = reading + 1 == Stages ? 0 : reading + 1;
      }
      fetch(fragments[(slice + 1) % 2], stages[reading], (slice + 1) % Slices);
      if (slice == 0) copy_a(stages[spare], step_of(turn + Stages - 1));
      if (slice == Slices - 2) {
        copy_b(stages[spare], step_of(turn + Stages - 1));
        commit_copies();
      }
      multiply(fragments[slice % 2]);
    }
  }
  await_copies<0>();
}

// Stores a pack to global memory in one instruction. nvcc makes a store for each element of a plain assignment.
template <class T, int N>
__device__ inline void store_pack(T* to, Pack<T, N> values) {
#ifdef __CUDA_ARCH__
  const uint32_t* const words = reinterpret_cast<const uint32_t*>(&values);
  const size_t address = __cvta_generic_to_global(to);
  if constexpr (sizeof values == 16)
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                 ::"l"(address), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
  else if constexpr (N > 1 && sizeof values == 8)
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(address), "r"(words[0]), "r"(words[1]));
  else if constexpr (N > 1)
    asm volatile("st.global.b32 [%0], %1;" ::"l"(address), "r"(words[0]));
  else
#endif
    *reinterpret_cast<Pack<T, N>*>(to) = values;
}

// Writes Count neighbouring sums to C.
template <int Count, bool Accumulate, class T, class S>
__device__ inline void store_sums(T* to, const S* sums) {
  Pack<T, Count> values;
  if (Accumulate) values = *reinterpret_cast<Pack<T, Count>*>(to);
#pragma unroll
  for (int i = 0; i < Count; ++i) values.at[i] = T(Accumulate ? sums[i] + S(values.at[i]) : sums[i]);
  store_pack(to, values);
}

// Writes a thread's sums to the tile of C at `corner`. for_each_run(put) calls put(row, col, sums) for each run of
// Count neighbours.
template <int TileM, int TileN, int Count, bool Accumulate, class T, class Runs>
__device__ inline void store_runs(T* c, int64_t m, int64_t n, Corner corner, Runs for_each_run) {
  T* const origin = c + corner.top * n + corner.left;
  const int rows = min(m - corner.top, int64_t(TileM)), cols = min(n - corner.left, int64_t(TileN));
  if (n % Count == 0) {
    for_each_run([&](int row, int col, const auto* sums) {
      if (row < rows && col < cols) store_sums<Count, Accumulate>(origin + row * n + col, sums);
    });
  } else {
    for_each_run([&](int row, int col, const auto* sums) {
#pragma unroll
      for (int i = 0; i < Count; ++i)
        if (row < rows && col + i < cols) store_sums<1, Accumulate>(origin + row * n + col + i, sums + i);
    });
  }
}

// Writes the block's tile. With Split, `c` holds one matrix for each blockIdx.y, which add_partials then sums.
// Groups first add up their tiles in shared memory, always in the same order; Swizzle spreads the runs over its banks.
template <class Team, class S, int TileM, int TileN, int Count, int Swizzle, bool Accumulate, class Out, class Runs>
__device__ inline void store_tile(Out* c, int64_t m, int64_t n, Corner corner, Runs for_each_run) {
  c += Team::part() * m * n;
  if constexpr (Team::groups == 1) {
    store_runs<TileM, TileN, Count, Accumulate>(c, m, n, corner, for_each_run);
  } else {
    extern __shared__ __align__(128) unsigned char shared[];
    auto* const tiles = reinterpret_cast<Tile<S, TileM, TileN, Swizzle>*>(shared);
    __syncthreads();  // the tiles take the place of the rings
    for_each_run([&](int row, int col, const S* sums) {
      Pack<S, Count> run;
#pragma unroll
      for (int i = 0; i < Count; ++i) run.at[i] = sums[i];
      *reinterpret_cast<Pack<S, Count>*>(&tiles[Team::group()].at(row, col)) = run;
    });
    __syncthreads();

    constexpr int width = Pack<S>::size, across = TileN / width, threads = Team::groups * Team::threads;
    store_runs<TileM, TileN, width, Accumulate>(c, m, n, corner, [&](auto put) {
#pragma unroll 4
      for (unsigned first = 0; first < TileM * across; first += threads) {
        const unsigned index = first + Team::thread(), row = index / across, col = index % across * width;
        if (TileM * across % threads && row >= TileM) break;
        Pack<S> total = *reinterpret_cast<const Pack<S>*>(&tiles[0].at(row, col));
#pragma unroll
        for (int group = 1; group < Team::groups; ++group) {
          const Pack<S> part = *reinterpret_cast<const Pack<S>*>(&tiles[group].at(row, col));
#pragma unroll
          for (int i = 0; i < width; ++i) total.at[i] += part.at[i];
        }
        put(row, col, total.at);
      }
    });
  }
}
