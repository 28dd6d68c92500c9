// The built-in vector types, with CUDA's sizes and alignments.
#pragma once

#define PIPELINE_VECTORS(name, T)                                               \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##1 make_##name##1(T x) { return {x}; }                            \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PIPELINE_VECTORS(char, signed char)
PIPELINE_VECTORS(uchar, unsigned char)
PIPELINE_VECTORS(short, short)
PIPELINE_VECTORS(ushort, unsigned short)
PIPELINE_VECTORS(int, int)
PIPELINE_VECTORS(uint, unsigned)
PIPELINE_VECTORS(long, long)
PIPELINE_VECTORS(ulong, unsigned long)
PIPELINE_VECTORS(longlong, long long)
PIPELINE_VECTORS(ulonglong, unsigned long long)
PIPELINE_VECTORS(float, float)
PIPELINE_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 extents) : x(extents.x), y(extents.y), z(extents.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
