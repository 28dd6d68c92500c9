// The wgmma instruction: a warpgroup adds a 64 x N product, 32 bytes deep, to accumulators in its registers.
// Register i of warp w holds row 16w + lane/4 + 8(i/2%2) and column 8(i/4) + 2(lane%4) + i%2.
#pragma once
#include <stdint.h>

#include <type_traits>

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;

// Describes a tile of 128-byte rows, swizzled as TMA leaves them. The tile must start at a multiple of 1024.
// `leading` is the distance between boxes of 64 columns, which only an MN-major operand has.
__device__ inline uint64_t descriptor(uint32_t address, uint32_t leading = 16) {
  constexpr uint64_t eight_rows = 1024, swizzle_128 = 1;
  return (address & 0x3FFFF) >> 4 | (leading >> 4) << 16 | (eight_rows >> 4) << 32 | swizzle_128 << 62;
}

__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
__device__ inline void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory"); }

// Keeps the compiler from moving uses of the accumulators across a fence or a wait.
template <class S, int N>
__device__ inline void pin(S (&acc)[N]) {
#pragma unroll
  for (S& sum : acc)
    if constexpr (std::is_same_v<S, float>) asm volatile("" : "+f"(sum)::"memory");
    else asm volatile("" : "+r"(sum)::"memory");
}

// PTX wants every register spelled out. WGMMA_N(f) applies f to the operand numbers of each 8 columns but the first.
#define WGMMA_8(f)
#define WGMMA_16(f) WGMMA_8(f) f(7, 8, 9, 10)
#define WGMMA_24(f) WGMMA_16(f) f(11, 12, 13, 14)
#define WGMMA_32(f) WGMMA_24(f) f(15, 16, 17, 18)
#define WGMMA_40(f) WGMMA_32(f) f(19, 20, 21, 22)
#define WGMMA_48(f) WGMMA_40(f) f(23, 24, 25, 26)
#define WGMMA_56(f) WGMMA_48(f) f(27, 28, 29, 30)
#define WGMMA_64(f) WGMMA_56(f) f(31, 32, 33, 34)
#define WGMMA_72(f) WGMMA_64(f) f(35, 36, 37, 38)
#define WGMMA_80(f) WGMMA_72(f) f(39, 40, 41, 42)
#define WGMMA_88(f) WGMMA_80(f) f(43, 44, 45, 46)
#define WGMMA_96(f) WGMMA_88(f) f(47, 48, 49, 50)
#define WGMMA_104(f) WGMMA_96(f) f(51, 52, 53, 54)
#define WGMMA_112(f) WGMMA_104(f) f(55, 56, 57, 58)
#define WGMMA_120(f) WGMMA_112(f) f(59, 60, 61, 62)
#define WGMMA_128(f) WGMMA_120(f) f(63, 64, 65, 66)
#define WGMMA_136(f) WGMMA_128(f) f(67, 68, 69, 70)
#define WGMMA_144(f) WGMMA_136(f) f(71, 72, 73, 74)
#define WGMMA_152(f) WGMMA_144(f) f(75, 76, 77, 78)
#define WGMMA_160(f) WGMMA_152(f) f(79, 80, 81, 82)
#define WGMMA_168(f) WGMMA_160(f) f(83, 84, 85, 86)
#define WGMMA_176(f) WGMMA_168(f) f(87, 88, 89, 90)
#define WGMMA_184(f) WGMMA_176(f) f(91, 92, 93, 94)
#define WGMMA_192(f) WGMMA_184(f) f(95, 96, 97, 98)
#define WGMMA_200(f) WGMMA_192(f) f(99, 100, 101, 102)
#define WGMMA_208(f) WGMMA_200(f) f(103, 104, 105, 106)
#define WGMMA_216(f) WGMMA_208(f) f(107, 108, 109, 110)
#define WGMMA_224(f) WGMMA_216(f) f(111, 112, 113, 114)
#define WGMMA_232(f) WGMMA_224(f) f(115, 116, 117, 118)
#define WGMMA_240(f) WGMMA_232(f) f(119, 120, 121, 122)
#define WGMMA_248(f) WGMMA_240(f) f(123, 124, 125, 126)
#define WGMMA_256(f) WGMMA_248(f) f(127, 128, 129, 130)
#define WGMMA_NAMES(i, j, k, l) ",%" #i ",%" #j ",%" #k ",%" #l
#define WGMMA_FLOATS(i, j, k, l) , "+f"(d[i - 3]), "+f"(d[j - 3]), "+f"(d[k - 3]), "+f"(d[l - 3])
#define WGMMA_INTEGERS(i, j, k, l) , "+r"(d[i - 3]), "+r"(d[j - 3]), "+r"(d[k - 3]), "+r"(d[l - 3])
#define WGMMA_WIDTH(n, types, options, operands)                                                       \
  if constexpr (2 * Count == n)                                                                        \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0;\n"                                         \
                 "wgmma.mma_async.sync.aligned.m64n" #n types " {%3,%4,%5,%6" WGMMA_##n(WGMMA_NAMES)   \
                 "}, %0, %1, add" options "; }"                                                        \
                 : "+l"(a), "+l"(b), "+r"(add) operands(3, 4, 5, 6) WGMMA_##n(operands));
#define WGMMA_WIDTHS(first, second, third, fourth, ...)              \
  WGMMA_WIDTH(first, __VA_ARGS__) WGMMA_WIDTH(second, __VA_ARGS__)   \
  WGMMA_WIDTH(third, __VA_ARGS__) WGMMA_WIDTH(fourth, __VA_ARGS__)
#define WGMMA(type, a_mn_major, b_mn_major, ...)                                                       \
  if constexpr (std::is_same_v<T, type> && AMnMajor == a_mn_major && BMnMajor == b_mn_major) {         \
    WGMMA_WIDTHS(8, 16, 24, 32, __VA_ARGS__) WGMMA_WIDTHS(40, 48, 56, 64, __VA_ARGS__)                 \
    WGMMA_WIDTHS(72, 80, 88, 96, __VA_ARGS__) WGMMA_WIDTHS(104, 112, 120, 128, __VA_ARGS__)            \
    WGMMA_WIDTHS(136, 144, 152, 160, __VA_ARGS__) WGMMA_WIDTHS(168, 176, 184, 192, __VA_ARGS__)        \
    WGMMA_WIDTHS(200, 208, 216, 224, __VA_ARGS__) WGMMA_WIDTHS(232, 240, 248, 256, __VA_ARGS__)        \
  }

// d = a b, plus the old d if `add`. T = float means tf32. An operand is stored with k along its rows, unless it is
// MN-major.
template <class T, bool AMnMajor, bool BMnMajor, class S, int Count>
__device__ inline void wgmma(S (&d)[Count], uint64_t a, uint64_t b, int add) {
  static_assert(Count % 4 == 0 && Count <= 128, "N is a multiple of 8, up to 256");
  static_assert(!std::is_integral_v<T> || Count <= 16 || Count % 8 == 0, "above 32, integers need a multiple of 16");
  static_assert(AMnMajor + BMnMajor <= (sizeof(T) == 2), "one operand may be MN-major, if it has 16 bits");
  WGMMA(__half, false, false, "k16.f32.f16.f16", ", 1, 1, 0, 0", WGMMA_FLOATS)
  WGMMA(__half, false, true, "k16.f32.f16.f16", ", 1, 1, 0, 1", WGMMA_FLOATS)
  WGMMA(__half, true, false, "k16.f32.f16.f16", ", 1, 1, 1, 0", WGMMA_FLOATS)
  WGMMA(__nv_bfloat16, false, false, "k16.f32.bf16.bf16", ", 1, 1, 0, 0", WGMMA_FLOATS)
  WGMMA(__nv_bfloat16, false, true, "k16.f32.bf16.bf16", ", 1, 1, 0, 1", WGMMA_FLOATS)
  WGMMA(__nv_bfloat16, true, false, "k16.f32.bf16.bf16", ", 1, 1, 1, 0", WGMMA_FLOATS)
  WGMMA(float, false, false, "k8.f32.tf32.tf32", ", 1, 1", WGMMA_FLOATS)
  WGMMA(__nv_fp8_e4m3, false, false, "k32.f32.e4m3.e4m3", ", 1, 1", WGMMA_FLOATS)
  WGMMA(int8_t, false, false, "k32.s32.s8.s8", "", WGMMA_INTEGERS)
  WGMMA(uint8_t, false, false, "k32.s32.u8.u8", "", WGMMA_INTEGERS)
}
