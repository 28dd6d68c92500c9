// The common calls of CUDA's runtime. All memory is the host's, and all work is done before its call returns.
#pragma once
#include "launch.h"

#define PIPELINE_NOTHING_TO_DO(name, ...) \
  inline cudaError_t name(__VA_ARGS__) { return cudaSuccess; }

// Streams and events

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st { double ms; }* cudaEvent_t;
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#define cudaEventDefault 0
#define cudaEventBlockingSync 1
#define cudaEventDisableTiming 2

inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  *stream = cudaStreamPerThread;
  return cudaSuccess;
}
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned = 0) { return *event = new CUevent_st{}, cudaSuccess; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t = 0) {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  event->ms = now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
  return cudaSuccess;
}
inline cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  *ms = end->ms - start->ms;
  return cudaSuccess;
}
PIPELINE_NOTHING_TO_DO(cudaStreamDestroy, cudaStream_t)
PIPELINE_NOTHING_TO_DO(cudaStreamSynchronize, cudaStream_t)
PIPELINE_NOTHING_TO_DO(cudaStreamQuery, cudaStream_t)
PIPELINE_NOTHING_TO_DO(cudaStreamWaitEvent, cudaStream_t, cudaEvent_t, unsigned = 0)
PIPELINE_NOTHING_TO_DO(cudaEventSynchronize, cudaEvent_t)
PIPELINE_NOTHING_TO_DO(cudaEventQuery, cudaEvent_t)
PIPELINE_NOTHING_TO_DO(cudaDeviceSynchronize)
PIPELINE_NOTHING_TO_DO(cudaThreadSynchronize)
PIPELINE_NOTHING_TO_DO(cudaDeviceReset)
PIPELINE_NOTHING_TO_DO(cudaProfilerStart)
PIPELINE_NOTHING_TO_DO(cudaProfilerStop)

// Memory

enum cudaMemcpyKind {
  cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
#define cudaHostAllocDefault 0

template <class T> cudaError_t cudaMalloc(T** pointer, size_t bytes) {
  using namespace pipeline_cpu;
  const Region* region = add_region(Space::global, "memory from cudaMalloc", bytes);
  if (!region) return refuse(cudaErrorMemoryAllocation, "%zu bytes were asked for", bytes);
  *pointer = (T*)region->start;
  return cudaSuccess;
}
inline cudaError_t cudaFree(void* pointer) {
  using namespace pipeline_cpu;
  for (Region** link = &regions; *link; link = &(*link)->next)
    if ((*link)->start == pointer) return remove_region(link), cudaSuccess;
  return pointer ? refuse(cudaErrorInvalidValue, "cudaFree was given what cudaMalloc did not return") : cudaSuccess;
}
template <class T> cudaError_t cudaMallocAsync(T** to, size_t bytes, cudaStream_t) { return cudaMalloc(to, bytes); }
template <class T> cudaError_t cudaMallocManaged(T** to, size_t bytes, unsigned = 0) { return cudaMalloc(to, bytes); }
template <class T> cudaError_t cudaMallocHost(T** to, size_t bytes, unsigned = 0) { return cudaMalloc(to, bytes); }
template <class T> cudaError_t cudaHostAlloc(T** to, size_t bytes, unsigned) { return cudaMalloc(to, bytes); }
template <class T> cudaError_t cudaMallocPitch(T** to, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + 511) / 512 * 512;
  return cudaMalloc(to, *pitch * height);
}
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }
inline cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

namespace pipeline_cpu {
// A copy that starts in what cudaMalloc returned must also end there.
inline bool overruns(const void* start, size_t bytes) {
  for (const Region* region = regions; region; region = region->next) {
    const size_t offset = (const char*)start - region->start;
    if (offset < region->bytes) return bytes > region->bytes - offset;
  }
  return bytes && !start;
}
inline cudaError_t refuse_range(size_t bytes) {
  return refuse(cudaErrorInvalidValue, "%zu bytes do not fit the memory that is copied or set", bytes);
}
}  // namespace pipeline_cpu

inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  if (pipeline_cpu::overruns(to, bytes) || pipeline_cpu::overruns(from, bytes)) return pipeline_cpu::refuse_range(bytes);
  memmove(to, from, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind = {}, cudaStream_t = 0) {
  return cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
}
inline cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                     size_t height, cudaMemcpyKind kind, cudaStream_t = 0) {
  cudaError_t error = cudaSuccess;
  for (size_t row = 0; row < height && !error; ++row)
    error = cudaMemcpy((char*)to + row * to_pitch, (const char*)from + row * from_pitch, width, kind);
  return error;
}
inline cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                size_t height, cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind);
}
inline cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  if (pipeline_cpu::overruns(to, bytes)) return pipeline_cpu::refuse_range(bytes);
  memset(to, value, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t = 0) {
  return cudaMemset(to, value, bytes);
}

#define PIPELINE_SYMBOL_COPIES(suffix)                                                                             \
  template <class T> cudaError_t cudaMemcpyToSymbol##suffix(T& symbol, const void* from, size_t bytes,             \
                                                            size_t offset = 0, cudaMemcpyKind = {},                \
                                                            cudaStream_t = 0) {                                    \
    if (offset + bytes > sizeof(T)) return pipeline_cpu::refuse_range(bytes);                                      \
    return cudaMemcpyAsync((char*)&symbol + offset, from, bytes);                                                  \
  }                                                                                                                \
  template <class T> cudaError_t cudaMemcpyFromSymbol##suffix(void* to, T& symbol, size_t bytes, size_t offset = 0, \
                                                              cudaMemcpyKind = {}, cudaStream_t = 0) {             \
    if (offset + bytes > sizeof(T)) return pipeline_cpu::refuse_range(bytes);                                      \
    return cudaMemcpyAsync(to, (const char*)&symbol + offset, bytes);                                              \
  }
PIPELINE_SYMBOL_COPIES()
PIPELINE_SYMBOL_COPIES(Async)
template <class T> cudaError_t cudaGetSymbolAddress(void** address, T& symbol) {
  *address = (void*)&symbol;
  return cudaSuccess;
}

// The device. It claims sm_75, so that a launcher picks its plainest kernels. The SMs and shared memory are those of
// schema.plan.Target.

enum cudaComputeMode { cudaComputeModeDefault, cudaComputeModeProhibited = 2 };

#define PIPELINE_PROPERTIES(X)                                                                \
  X(int, major, ComputeCapabilityMajor, 7)                                                    \
  X(int, minor, ComputeCapabilityMinor, 5)                                                    \
  X(int, multiProcessorCount, MultiProcessorCount, 4)                                         \
  X(int, warpSize, WarpSize, 32)                                                              \
  X(int, maxThreadsPerBlock, MaxThreadsPerBlock, 1024)                                        \
  X(int, maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 1024)                      \
  X(int, maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 16)                          \
  X(int, regsPerBlock, MaxRegistersPerBlock, 65536)                                           \
  X(int, regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 65536)                         \
  X(size_t, sharedMemPerBlock, MaxSharedMemoryPerBlock, 48 << 10)                             \
  X(size_t, sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, pipeline_cpu::most_shared)  \
  X(size_t, sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 228 << 10)          \
  X(size_t, totalConstMem, TotalConstantMemory, 64 << 10)                                     \
  X(int, l2CacheSize, L2CacheSize, 4 << 20)                                                   \
  X(int, clockRate, ClockRate, 1'000'000)                                                     \
  X(int, memoryClockRate, MemoryClockRate, 1'000'000)                                         \
  X(int, memoryBusWidth, GlobalMemoryBusWidth, 64)                                            \
  X(int, computeMode, ComputeMode, cudaComputeModeDefault)                                    \
  X(int, integrated, Integrated, 0)                                                           \
  X(int, ECCEnabled, EccEnabled, 0)                                                           \
  X(int, asyncEngineCount, AsyncEngineCount, 1)                                               \
  X(int, concurrentKernels, ConcurrentKernels, 0)                                             \
  X(int, canMapHostMemory, CanMapHostMemory, 1)                                               \
  X(int, unifiedAddressing, UnifiedAddressing, 1)                                             \
  X(int, managedMemory, ManagedMemory, 1)                                                     \
  X(int, cooperativeLaunch, CooperativeLaunch, 0)                                             \
  X(int, pciBusID, PciBusId, 0)                                                               \
  X(int, pciDeviceID, PciDeviceId, 0)                                                         \
  X(int, pciDomainID, PciDomainId, 0)

#define PIPELINE_FIELD(type, field, attribute, value) type field = value;
#define PIPELINE_ATTRIBUTE(type, field, attribute, value) cudaDevAttr##attribute,
#define PIPELINE_ANSWER(type, field, attribute, value) case cudaDevAttr##attribute: *answer = value; break;
struct cudaDeviceProp {
  char name[256] = "CPU device";
  size_t totalGlobalMem = size_t(4) << 30;
  int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {0x7fffffff, 65535, 65535};
  struct { char bytes[16]; } uuid{};
  size_t memPitch = 0x7fffffff, textureAlignment = 512, reservedSharedMemPerBlock = 0;
  int deviceOverlap = 0, kernelExecTimeoutEnabled = 0, tccDriver = 0, isMultiGpuBoard = 0, clusterLaunch = 0;
  int pageableMemoryAccess = 1, concurrentManagedAccess = 0, memoryPoolsSupported = 0, streamPrioritiesSupported = 0;
  int persistingL2CacheMaxSize = 0, accessPolicyMaxWindowSize = 0, computePreemptionSupported = 0;
  PIPELINE_PROPERTIES(PIPELINE_FIELD)
};
enum cudaDeviceAttr { PIPELINE_PROPERTIES(PIPELINE_ATTRIBUTE) };

inline cudaError_t cudaDeviceGetAttribute(int* answer, cudaDeviceAttr attribute, int) {
  switch (attribute) { PIPELINE_PROPERTIES(PIPELINE_ANSWER) }
  return cudaSuccess;
}
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) { return *properties = {}, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaSetDevice(int device) {
  return device ? pipeline_cpu::refuse(cudaErrorInvalidDevice, "there is only device 0") : cudaSuccess;
}
inline cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }
inline cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  *available = *total = cudaDeviceProp{}.totalGlobalMem;
  return cudaSuccess;
}

// Kernels

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributePreferredSharedMemoryCarveout };
enum cudaSharedCarveout {
  cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1 = 0, cudaSharedmemCarveoutMaxShared = 100
};
enum cudaFuncCache {
  cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual
};

template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute attribute, int value) {
  using namespace pipeline_cpu;
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (size_t(value) > most_shared)
    return refuse(cudaErrorInvalidValue, "%d bytes of shared memory exceed the limit of %zu", value, most_shared);
  if (size_t(value) > allowed_shared) allowed_shared = value;
  return cudaSuccess;
}
template <class Kernel> PIPELINE_NOTHING_TO_DO(cudaFuncSetCacheConfig, Kernel, cudaFuncCache)
PIPELINE_NOTHING_TO_DO(cudaDeviceSetCacheConfig, cudaFuncCache)
template <class Kernel> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int, size_t) {
  *blocks = 1;
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, Kernel, size_t = 0, int most_threads = 0) {
  *grid = cudaDeviceProp{}.multiProcessorCount;
  *block = most_threads ? most_threads : pipeline_cpu::max_threads;
  return cudaSuccess;
}
