// Barriers, shuffles and votes.
#pragma once
#include "fibers.h"

namespace pipeline_cpu {

inline int lane() { return current % 32; }

// Every lane in the mask posts a value, and then reads what it likes: `read` gets the warp's values and who posted.
template <class T, class Read> auto exchange(unsigned mask, T value, Read read) {
  static_assert(sizeof(T) <= sizeof(Warp::values[0]), "a shuffle moves 32 bytes at most");
  Warp& warp = warps[current / 32];
  memcpy(warp.values[lane()], &value, sizeof(T));
  sync_warp(mask);
  const auto result = read([&warp](int source) { return *(const T*)warp.values[source]; }, mask & warp.running);
  sync_warp(mask);
  return result;
}

template <class T> T shuffle(unsigned mask, T value, int source, int width) {
  if (source < 0 || source / width != lane() / width) source = lane();
  // CUDA leaves undefined what a lane that takes no part gives. NVIDIA's own reduction sample counts on zero.
  return exchange(mask, value, [=](auto value_of, unsigned members) {
    T result = value_of(source);
    if (!(members >> source & 1)) memset((void*)&result, 0, sizeof(T));
    return result;
  });
}

// The lanes whose value equals `wanted`.
template <class T> unsigned lanes_with(unsigned mask, T value, T wanted) {
  return exchange(mask, value, [=](auto value_of, unsigned members) {
    unsigned found = 0;
    for (int source = 0; source < 32; ++source) {
      const T theirs = value_of(source);
      found |= unsigned(!memcmp(&theirs, &wanted, sizeof(T))) << source;
    }
    return found & members;
  });
}

// Combines the values of the lanes that are in both masks, from the lowest up. With no such lane it gives T{}.
template <class T, class Combine> T fold(unsigned mask, unsigned taken, T value, Combine combine) {
  return exchange(mask, value, [&](auto value_of, unsigned members) {
    members &= taken;
    T total = members ? value_of(__builtin_ctz(members)) : T{};
    while (members &= members - 1) total = combine(total, value_of(__builtin_ctz(members)));
    return total;
  });
}

// The lanes that reach this line together. Each waits until every other has come, ended, or stopped somewhere else.
inline unsigned converge(int line) {
  static int lines[max_threads];
  static unsigned groups[max_threads];
  const unsigned first = current / 32 * 32;
  const Warp& warp = warps[current / 32];
  lines[current] = line, ++progress;
  while (lines[current]) {
    unsigned here = 0, stopped = warp.waiting;
    for (unsigned t = first; t < first + 32; ++t) {
      here |= unsigned(lines[t] == line) << t % 32;
      stopped |= unsigned(lines[t] || fibers[t].awaited == generation + 1) << t % 32;
    }
    if (warp.running & ~stopped) {
      yield();
      continue;
    }
    for (unsigned t = first; t < first + 32; ++t)
      if (here >> t % 32 & 1) lines[t] = 0, groups[t] = here;
    ++progress;
  }
  return groups[current];
}

inline int count_block(bool predicate) {
  static int count;
  count += predicate;
  sync_block();
  const int total = count;
  sync_block();
  count = 0;
  sync_block();
  return total;
}

}  // namespace pipeline_cpu

inline void __syncthreads() { pipeline_cpu::sync_block(); }
inline int __syncthreads_count(int predicate) { return pipeline_cpu::count_block(predicate); }
inline int __syncthreads_or(int predicate) { return pipeline_cpu::count_block(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return pipeline_cpu::count_block(!predicate) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { pipeline_cpu::sync_warp(mask); }
inline unsigned __activemask(int line = __builtin_LINE()) { return pipeline_cpu::converge(line); }
inline void __nanosleep(unsigned) { pipeline_cpu::poll(); }
inline void __trap() { abort(); }
inline long long clock64() { return clock(); }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return pipeline_cpu::shuffle(mask, value, pipeline_cpu::lane() / width * width + (source & (width - 1)), width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32) {
  return pipeline_cpu::shuffle(mask, value, pipeline_cpu::lane() - delta, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32) {
  return pipeline_cpu::shuffle(mask, value, pipeline_cpu::lane() + delta, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const int source = pipeline_cpu::lane() ^ bits;  // earlier groups may be read, later ones may not
  return pipeline_cpu::shuffle(mask, value, source, source < pipeline_cpu::lane() ? 32 : width);
}

template <class T> unsigned __ballot_sync(unsigned mask, T predicate) {
  return pipeline_cpu::lanes_with(mask, int(predicate) != 0, true);
}
template <class T> int __any_sync(unsigned mask, T predicate) { return __ballot_sync(mask, predicate) != 0; }
template <class T> int __all_sync(unsigned mask, T predicate) { return __ballot_sync(mask, !int(predicate)) == 0; }
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  return pipeline_cpu::lanes_with(mask, value, value);
}
template <class T> unsigned __match_all_sync(unsigned mask, T value, int* all_same) {
  const unsigned same = __match_any_sync(mask, value);
  *all_same = same == __ballot_sync(mask, 1);
  return *all_same ? mask : 0;
}

#define PIPELINE_WARP_REDUCTION(name, combined)                               \
  template <class T> T __reduce_##name##_sync(unsigned mask, T value) {       \
    return pipeline_cpu::fold(mask, mask, value, [](T a, T b) { return combined; }); \
  }
PIPELINE_WARP_REDUCTION(add, a + b)
PIPELINE_WARP_REDUCTION(min, b < a ? b : a)
PIPELINE_WARP_REDUCTION(max, b > a ? b : a)
PIPELINE_WARP_REDUCTION(and, a & b)
PIPELINE_WARP_REDUCTION(or, a | b)
PIPELINE_WARP_REDUCTION(xor, a ^ b)
