// Takes a warp's 16 rows of accumulators to C, by way of shared memory, in chunks 128 bytes wide.
// The last few chunks wait in registers and leave while the next tile is being multiplied.
#pragma once
#include "tiling.cuh"

// Where the product goes. TMA needs rows of a multiple of 16 bytes; without that, `map` is not used.
template <class Out, bool ByTma>
struct Output {
  using Element = Out;
  static constexpr bool by_tma = ByTma;
  const CUtensorMap& map;
  Out* c;
  int m, n;
};

template <class Shape, class Destination, int MaxHeld>
class Epilogue {
  using Out = typename Destination::Element;
  using Pair = Pack<Out, 2>;
  static constexpr int width = 128 / sizeof(Out), chunks = Shape::tile_n / width, pairs = width / 4;
  static constexpr int held = chunks < MaxHeld ? chunks : MaxHeld;
  using Chunk = Pack<Pair, pairs>;

  const Destination out;
  unsigned char* const buffers;
  const int lane = threadIdx.x % 32;
  Chunk waiting[held ? held : 1];
  int top, left, next = held, turn = 0;

  // The 16-byte units of a row are swizzled as the tensor map expects, which also spreads them over the banks.
  __device__ static unsigned char* at(unsigned char* buffer, int row, int byte) {
    return buffer + 128 * row + (byte ^ row % 8 * 16);
  }

  __device__ void send(const Chunk& chunk, int index, unsigned char* buffer) const {
    if constexpr (sizeof(Out) == 2) {
      const uint32_t* words = reinterpret_cast<const uint32_t*>(chunk.at);
#pragma unroll
      for (int i = 0; i < pairs; i += 4)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(at(buffer, lane % 16, 8 * i + lane / 16 * 16))),
                     "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]), "r"(words[i + 3]) : "memory");
    } else {
#pragma unroll
      for (int i = 0; i < pairs; ++i)
        *reinterpret_cast<Pair*>(at(buffer, lane / 4 + i % 2 * 8, i / 2 * 32 + lane % 4 * 8)) = chunk.at[i];
    }
    if (Destination::by_tma) fence_for_tma();
    __syncwarp();
    const int col = left + index * width;
    if constexpr (Destination::by_tma) {
      if (elect_one()) tma_store(out.map, top, col, shared_address(buffer));
    } else {
      Out* to = out.c + int64_t(top) * out.n + col;
#pragma unroll 4
      for (int row = 0; row < 16; ++row, to += out.n)
#pragma unroll
        for (int i = 0; i < width; i += 32)
          if (top + row < out.m && col + i + lane < out.n)
            to[i + lane] = *reinterpret_cast<Out*>(at(buffer, row, (i + lane) * sizeof(Out)));
    }
  }

  __device__ void write(const Chunk& chunk, int index) {
    unsigned char* const buffer = buffers + (turn ^= Shape::chunk_bytes);
    if (Destination::by_tma) await_tma_stores<1>();
    __syncwarp();
    send(chunk, index, buffer);
  }

  template <class S, class Finish>
  __device__ Chunk convert(const S* acc, int index, Finish finish) const {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      const int row = top + lane / 4 + i % 2 * 8, col = left + index * width + i / 2 * 8 + lane % 4 * 2;
      const S* pair = acc + 2 * (index * pairs + i);
      chunk.at[i] = {{Out(finish(pair[0], row, col)), Out(finish(pair[1], row, col + 1))}};
    }
    return chunk;
  }

 public:
  __device__ Epilogue(const Destination& out, unsigned char* buffers) : out(out), buffers(buffers) {}

  // Writes one waiting chunk, if there is one. Registers cannot be indexed, hence the search.
  __device__ void write_next() {
    if (next == held) return;
#pragma unroll
    for (int i = 0; i < held; ++i)
      if (i == next) write(waiting[i], chunks - held + i);
    ++next;
  }

  __device__ void flush() {
    while (next < held) write_next();
  }

  template <class S, class Finish>
  __device__ void take(const S* acc, int warp_top, int tile_left, Finish finish) {
    top = warp_top;
    left = tile_left;
    next = 0;
#pragma unroll
    for (int index = 0; index < chunks; ++index)
      if (index < chunks - held) write(convert(acc, index, finish), index);
      else waiting[index - (chunks - held)] = convert(acc, index, finish);
  }

  // After the last tile the stages are free, and with a buffer for every chunk no store waits for another.
  template <class S, class Finish>
  __device__ void take_last(const S* acc, int warp_top, int tile_left, Finish finish, unsigned char* stages) {
    top = warp_top;
    left = tile_left;
    Shape::sync_consumers();
    stages += warp_top % Shape::tile_m / 16 * chunks * Shape::chunk_bytes;
#pragma unroll
    for (int index = 0; index < chunks; ++index)
      send(convert(acc, index, finish), index, stages + index * Shape::chunk_bytes);
  }
};

// Split k: every block posts its partial sums, then adds up its share of the columns from all the blocks.
// The order of addition is fixed, so every run gives the same bits.
template <class Shape, class Destination, class S, class Finish>
__device__ void reduce_in_cluster(const S (&acc)[Shape::tile_n / 2], unsigned char* shared, const Destination& out,
                                  int warp_top, int left, Finish finish) {
  using Out = typename Destination::Element;
  using Quad = Pack<S, 4>;
  constexpr int threads = 32 * Shape::consumer_warps, quads = Shape::tile_n / 8, share = quads / Shape::split;
  const int lane = threadIdx.x % 32;
  Quad* const posted = reinterpret_cast<Quad*>(shared) + threadIdx.x;
  Shape::sync_consumers();  // another warp may still be reading the last stage
#pragma unroll
  for (int i = 0; i < quads; ++i)
    posted[i * threads] = {{acc[4 * i], acc[4 * i + 1], acc[4 * i + 2], acc[4 * i + 3]}};
  cluster_arrive<true>();
  cluster_wait();

  Quad totals[share] = {};
#pragma unroll
  for (int i = 0; i < share; ++i)
#pragma unroll
    for (int rank = 0; rank < Shape::split; ++rank) {
      const Quad part =
          *static_cast<Quad*>(__cluster_map_shared_rank(posted + (Shape::rank_k() * share + i) * threads, rank));
#pragma unroll
      for (int j = 0; j < 4; ++j) totals[i].at[j] += part.at[j];
    }
  cluster_arrive<true>();
#pragma unroll
  for (int i = 0; i < 2 * share; ++i) {
    const int row = warp_top + lane / 4 + i % 2 * 8, col = left + (Shape::rank_k() * share + i / 2) * 8 + lane % 4 * 2;
    const S* pair = totals[i / 2].at + i % 2 * 2;
    const Out first = Out(finish(pair[0], row, col)), second = Out(finish(pair[1], row, col + 1));
    Out* const to = out.c + int64_t(row) * out.n + col;
    if (row >= out.m || col >= out.n) continue;
    if constexpr (Destination::by_tma) {
      *reinterpret_cast<Pack<Out, 2>*>(to) = {{first, second}};
    } else {
      to[0] = first;
      if (col + 1 < out.n) to[1] = second;
    }
  }
  cluster_wait();  // the others may still be reading this block's sums
}
