// The wgmma instruction: a warpgroup adds a 64 x N product, 32 bytes deep, to accumulators in its registers.
// Register i of warp w holds row 16w + lane/4 + 8(i/2%2) and column 8(i/4) + 2(lane%4) + i%2.
#pragma once
#include <stdint.h>

#include <type_traits>

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;

// Describes a tile of 128-byte rows, swizzled as TMA leaves them. The tile must start at a multiple of 1024.
// `leading` is the distance between boxes of 64 columns, which only a row-major B has.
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

// PTX wants every register spelled out.
#define WGMMA_NAMES_64 \
  "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18" \
  ",%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34"
#define WGMMA_NAMES_128 WGMMA_NAMES_64 \
  ",%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50" \
  ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define WGMMA_NAMES_192 WGMMA_NAMES_128 \
  ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82" \
  ",%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define WGMMA_NAMES_256 WGMMA_NAMES_192 \
  ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114" \
  ",%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define WGMMA_8(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), \
  c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define WGMMA_SUMS_64(c, i) WGMMA_8(c, i), WGMMA_8(c, i + 8), WGMMA_8(c, i + 16), WGMMA_8(c, i + 24)
#define WGMMA_SUMS_128(c, i) WGMMA_SUMS_64(c, i), WGMMA_SUMS_64(c, i + 32)
#define WGMMA_SUMS_192(c, i) WGMMA_SUMS_128(c, i), WGMMA_SUMS_64(c, i + 64)
#define WGMMA_SUMS_256(c, i) WGMMA_SUMS_128(c, i), WGMMA_SUMS_128(c, i + 64)
#define WGMMA_WIDTH(n, types, options, c)                                                                      \
  if constexpr (2 * Count == n)                                                                                \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0;\n"                                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #n types " {" WGMMA_NAMES_##n "}, %0, %1, add" options "; }" \
                 : "+l"(a), "+l"(b), "+r"(add), WGMMA_SUMS_##n(c, 0));
#define WGMMA(type, row_major, ...)                                   \
  if constexpr (std::is_same_v<T, type> && BRowMajor == row_major) {  \
    WGMMA_WIDTH(64, __VA_ARGS__) WGMMA_WIDTH(128, __VA_ARGS__)        \
    WGMMA_WIDTH(192, __VA_ARGS__) WGMMA_WIDTH(256, __VA_ARGS__) \
  }

// d = a b, plus the old d if `add`. T = float means tf32.
template <class T, bool BRowMajor, class S, int Count>
__device__ inline void wgmma(S (&d)[Count], uint64_t a, uint64_t b, int add) {
  static_assert(Count % 32 == 0 && Count <= 128, "N is 64, 128, 192 or 256");
  static_assert(!BRowMajor || sizeof(T) == 2, "only 16-bit types take a row-major B");
  WGMMA(__half, false, "k16.f32.f16.f16", ", 1, 1, 0, 0", "+f")
  WGMMA(__half, true, "k16.f32.f16.f16", ", 1, 1, 0, 1", "+f")
  WGMMA(__nv_bfloat16, false, "k16.f32.bf16.bf16", ", 1, 1, 0, 0", "+f")
  WGMMA(__nv_bfloat16, true, "k16.f32.bf16.bf16", ", 1, 1, 0, 1", "+f")
  WGMMA(float, false, "k8.f32.tf32.tf32", ", 1, 1", "+f")
  WGMMA(__nv_fp8_e4m3, false, "k32.f32.e4m3.e4m3", ", 1, 1", "+f")
  WGMMA(int8_t, false, "k32.s32.s8.s8", "", "+r")
}
