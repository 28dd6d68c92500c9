#include "common/types.cuh"

template <class T>
__global__ void spoil(T* c, int64_t index, float amount) { c[index] = T(Sum<T>(c[index]) + Sum<T>(amount)); }
