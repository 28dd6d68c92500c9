// Atomics, fences, and loads and stores with cache hints.
#pragma once
#include "fibers.h"

namespace pipeline_cpu {

// Only one fiber runs at a time, so every update is atomic. One that changes nothing may be a wait for a flag.
template <class T> T update(T* address, T value) {
  const T old = *address;
  *address = value;
  if (memcmp(&old, &value, sizeof(T))) ++progress;
  else poll();
  return old;
}

// An operand is converted to the type that the address points to, as CUDA's overloads convert it.
template <class T> using Operand = typename std::remove_cv<T>::type;

}  // namespace pipeline_cpu

#define PIPELINE_ATOMIC_IN(name, updated)                                  \
  template <class T> T name(T* address, pipeline_cpu::Operand<T> value) {  \
    const T old = *address;                                                \
    return pipeline_cpu::update<T>(address, updated);                      \
  }
#define PIPELINE_ATOMIC(name, updated)       \
  PIPELINE_ATOMIC_IN(name, updated)          \
  PIPELINE_ATOMIC_IN(name##_block, updated)  \
  PIPELINE_ATOMIC_IN(name##_system, updated)
PIPELINE_ATOMIC(atomicAdd, old + value)
PIPELINE_ATOMIC(atomicSub, old - value)
PIPELINE_ATOMIC(atomicExch, value)
PIPELINE_ATOMIC(atomicMin, value < old ? value : old)
PIPELINE_ATOMIC(atomicMax, value > old ? value : old)
PIPELINE_ATOMIC(atomicAnd, old & value)
PIPELINE_ATOMIC(atomicOr, old | value)
PIPELINE_ATOMIC(atomicXor, old ^ value)
PIPELINE_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
PIPELINE_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

#define PIPELINE_COMPARE_AND_SWAP(name)                                                                      \
  template <class T> T name(T* address, pipeline_cpu::Operand<T> compare, pipeline_cpu::Operand<T> value) {  \
    return pipeline_cpu::update<T>(address, *address == compare ? value : *address);                         \
  }
PIPELINE_COMPARE_AND_SWAP(atomicCAS)
PIPELINE_COMPARE_AND_SWAP(atomicCAS_block)
PIPELINE_COMPARE_AND_SWAP(atomicCAS_system)

inline float2 atomicAdd(float2* address, float2 value) {
  const float2 old = *address;
  *address = {old.x + value.x, old.y + value.y};
  return old;
}
inline float4 atomicAdd(float4* address, float4 value) {
  const float4 old = *address;
  *address = {old.x + value.x, old.y + value.y, old.z + value.z, old.w + value.w};
  return old;
}

// A fence may be in a loop that waits for a flag.
inline void __threadfence() { pipeline_cpu::poll(); }
inline void __threadfence_block() { pipeline_cpu::poll(); }
inline void __threadfence_system() { pipeline_cpu::poll(); }

#define PIPELINE_LOAD(name) template <class T> T name(const T* address) { return *address; }
#define PIPELINE_STORE(name) template <class T> void name(T* address, pipeline_cpu::Operand<T> value) { *address = value; }
PIPELINE_LOAD(__ldg) PIPELINE_LOAD(__ldca) PIPELINE_LOAD(__ldcg)
PIPELINE_LOAD(__ldcs) PIPELINE_LOAD(__ldcv) PIPELINE_LOAD(__ldlu)
PIPELINE_STORE(__stcg) PIPELINE_STORE(__stcs) PIPELINE_STORE(__stwb) PIPELINE_STORE(__stwt)
