// Takes a warp's 16 rows of accumulators to C by way of shared memory, in chunks of 128 bytes of each row. The last
// few chunks wait in registers, and leave while the next tile is being multiplied. Where the chunks do not divide the
// tile, the last one overlaps the one before.
#pragma once
#include "output.cuh"
#include "tiling.cuh"

template <class Shape, class Destination, int MostHeld>
class ChunkWriter {
  using Out = typename Destination::Element;
  using Pair = Pack<Out, 2>;
  static constexpr int width = 128 / sizeof(Out), chunks = (Shape::tile_n + width - 1) / width, pairs = width / 4;
  static constexpr int held = chunks < MostHeld ? chunks : MostHeld;
  using Chunk = Pack<Pair, pairs>;

  const Destination out;
  const int warp, lane = threadIdx.x % 32;
  Chunk waiting[held ? held : 1];
  int top, left, next = held, turn = 0;

  __device__ static constexpr int first_col(int index) {
    return index == chunks - 1 ? Shape::tile_n - width : index * width;
  }

  // The 16-byte units of a row are swizzled as the tensor map expects, which also spreads them over the banks.
  __device__ static unsigned char* at(unsigned char* buffer, int row, int byte) {
    if constexpr (Destination::transposed) return buffer + 32 * row + (byte ^ row / 4 % 2 * 16);
    else return buffer + 128 * row + (byte ^ row % 8 * 16);
  }

  __device__ void fill(unsigned char* buffer, const Chunk& chunk) const {
    const uint32_t* words = reinterpret_cast<const uint32_t*>(chunk.at);
    if constexpr (Destination::transposed) {
#pragma unroll
      for (int i = 0; i < pairs; i += 4)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(at(buffer, 4 * i + lane / 16 * 8 + lane % 8, lane / 8 % 2 * 16))),
                     "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]), "r"(words[i + 3]) : "memory");
    } else if constexpr (sizeof(Out) == 2) {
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
  }

  __device__ void send(const Chunk& chunk, int index, unsigned char* buffer) const {
    fill(buffer, chunk);
    if (Destination::aligned) fence_for_tma();
    __syncwarp();
    const int col = left + first_col(index);
    if constexpr (Destination::aligned) {
      const Place corner = Destination::transposed ? Place{col, top} : Place{top, col};
      if (elect_one()) tma_store(out.map, corner.row, corner.col, shared_address(buffer));
    } else {
      Out* to = out.at(top, col);
#pragma unroll 4
      for (int row = 0; row < 16; ++row, to += out.n)
#pragma unroll
        for (int i = 0; i < width; i += 32)
          if (top + row < out.m && col + i + lane < out.n)
            to[i + lane] = *reinterpret_cast<Out*>(at(buffer, row, (i + lane) * sizeof(Out)));
    }
  }

  __device__ void write(const Chunk& chunk, int index) {
    if constexpr (Shape::buffers == 2) turn ^= 1;
    if (Destination::aligned) await_tma_stores<Shape::buffers == 2>();
    __syncwarp();
    send(chunk, index, shared_memory() + Shape::buffers_at + (warp * Shape::buffers + turn) * Shape::chunk_bytes);
  }

  template <class S>
  __device__ static Chunk convert(const S* acc, int index) {
    Chunk chunk;
    acc += first_col(index) / 2;
#pragma unroll
    for (int i = 0; i < pairs; ++i) chunk.at[i] = narrowed<Out>(acc[2 * i], acc[2 * i + 1]);
    return chunk;
  }

 public:
  // Narrower tiles, and transposed ones that stmatrix or TMA cannot take, go straight from the registers.
  static constexpr bool is_usable =
      Shape::tile_n >= width && (!Destination::transposed || (sizeof(Out) == 2 && Destination::aligned));

  __device__ ChunkWriter(const Destination& out, int warp) : out(out), warp(warp) {}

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

  template <class S>
  __device__ void take(const S* acc, int warp_top, int tile_left) {
    top = warp_top;
    left = tile_left;
    next = 0;
#pragma unroll
    for (int index = 0; index < chunks; ++index)
      if (index < chunks - held) write(convert(acc, index), index);
      else waiting[index - (chunks - held)] = convert(acc, index);
  }

  // The last tile leaves through the stages, the longest idle first. With a buffer for every chunk, no store waits for
  // another. `ring` is the place after the tile's last step.
  template <class S>
  __device__ void take_last(const S* acc, int warp_top, int tile_left, Ring<Shape> ring) {
    constexpr int warp_bytes = chunks * Shape::chunk_bytes, stage_warps = Shape::stage_bytes / warp_bytes;
    static_assert(stage_warps * Shape::stages >= Shape::consumer_warps, "the last tile leaves through the stages");
    top = warp_top;
    left = tile_left;
    if (top >= out.m) return;
    ring.advance(warp / stage_warps);
    ring.empty().wait(ring.parity ^ 1);
    unsigned char* const buffers = shared_memory() + ring.stage * Shape::stage_bytes + warp % stage_warps * warp_bytes;
#pragma unroll
    for (int index = 0; index < chunks; ++index) send(convert(acc, index), index, buffers + index * Shape::chunk_bytes);
  }
};
