// Runs a grid, one block at a time.
//
// syntax.py turns the body of a __global__ function into `prepare(name, [=] { body })`, and `kernel<<<shape>>>(args)`
// into `kernel(args), launch(shape)`. So the arguments are converted once, by C++'s own rules for a call.
#pragma once
#include "errors.h"
#include "fibers.h"
#include "regions.h"

struct CUstream_st;

namespace pipeline_cpu {

static const char* prepared;  // the name of the kernel that was called, until it is launched
alignas(128) static char arguments[32 << 10];
static size_t allowed_shared = 48 << 10;  // cudaFuncSetAttribute raises it, here for all kernels at once

PIPELINE_COLD void require_launched() {
  if (prepared) conclude(Status::crashed, "%s is a kernel, and was called without <<< >>>", prepared);
  prepared = nullptr;
}

template <class Body> void prepare(const char* name, const Body& closure) {
  static_assert(sizeof(Body) <= sizeof arguments, "a kernel's arguments may take 32 KiB at most");
  if (in_kernel) {
    conclude(Status::skipped, "launches from within a kernel, which the CPU device does not emulate");
    _longjmp(scheduler, 1);
  }
  require_launched();
  prepared = name;
  memcpy(arguments, (const void*)&closure, sizeof(Body));
  body = [] {  // a thread may change its own copy of the arguments
    alignas(Body) char own[sizeof(Body)];
    memcpy(own, arguments, sizeof(Body));
    (*(Body*)own)();
  };
}

PIPELINE_COLD void run_grid(const dim3& grid, const dim3& block, size_t shared_bytes) {
  const char* kernel = prepared;
  prepared = nullptr;
  gridDim = grid, blockDim = block;
  const unsigned threads = block.x * block.y * block.z;
  while (created < threads) create(created++);
  for (unsigned t = 0; t < threads; ++t) fibers[t].index = {t % block.x, t / block.x % block.y, t / block.x / block.y};
  lay_bands(shared_bytes);
  in_kernel = true;
  const size_t blocks = size_t(grid.x) * grid.y * grid.z;
  for (size_t b = 0; b < blocks && verdict.status == Status::fine; ++b) {
    blockIdx = {unsigned(b % grid.x), unsigned(b / grid.x % grid.y), unsigned(b / grid.x / grid.y)};
    poison_shared();
    run_block(threads);
  }
  in_kernel = false;
  if (running) abandon_block();
  check_bands(kernel);
}

inline bool fits(dim3 extents, dim3 most) {
  return extents.x && extents.y && extents.z && extents.x <= most.x && extents.y <= most.y && extents.z <= most.z;
}

// A launch that a GPU would refuse leaves an error for cudaGetLastError().
inline void launch(dim3 grid, dim3 block, size_t shared_bytes = 0, CUstream_st* = nullptr) {
  const bool block_fits = fits(block, {1024, 1024, 64}) && block.x * block.y * block.z <= max_threads;
  if (!block_fits || !fits(grid, {0x7fffffff, 65535, 65535})) {
    refuse(cudaErrorInvalidConfiguration, "%s cannot have a grid of (%u, %u, %u) and a block of (%u, %u, %u)", prepared,
           grid.x, grid.y, grid.z, block.x, block.y, block.z);
  } else if (shared_bytes > allowed_shared) {
    refuse(cudaErrorInvalidValue, "%s asks for %zu bytes of shared memory, and may have %zu. See cudaFuncSetAttribute",
           prepared, shared_bytes, allowed_shared);
  } else {
    run_grid(grid, block, shared_bytes);
  }
  prepared = nullptr;
  if (verdict.status != Status::fine) throw Stop{};
}

// Arguments arrive by address, as they do for cuLaunchKernel.
template <class... Each, size_t... Index>
void call_by_address(void (*kernel)(Each...), void** given, std::index_sequence<Index...>) {
  kernel(*(Each*)given[Index]...);
}

__attribute__((destructor)) PIPELINE_COLD void release() {
  if (stacks) munmap(stacks, max_threads * stack_bytes);
  while (regions) remove_region(&regions);
}

}  // namespace pipeline_cpu

// What follows the user's file names only these, which no macro of theirs can change.
struct pipeline_launch { dim3 grid, block; size_t shared_bytes; void** given; };
extern "C" PIPELINE_EXPORT void pipeline_emulate(const pipeline_launch*);
extern "C" PIPELINE_EXPORT const char* pipeline_launcher(void**);
extern "C" PIPELINE_EXPORT const char* pipeline_setup(void**);
extern "C" __attribute__((externally_visible)) void __wrap_exit(int);  // only the linker refers to it

template <class... Each> void pipeline_run(void (*kernel)(Each...), const pipeline_launch* launch) {
  using namespace pipeline_cpu;
  try {
    call_by_address(kernel, launch->given, std::index_sequence_for<Each...>{});
    run_grid(launch->grid, launch->block, launch->shared_bytes);
  } catch (Stop) {  // the kernel's whole body was pruned
  }
}
#define PIPELINE_EMULATE(kernel) \
  void pipeline_emulate(const pipeline_launch* pipeline_given) { pipeline_run(kernel, pipeline_given); }

// Ends a run: hands over its verdict, and leaves none for the next.
extern "C" PIPELINE_EXPORT __attribute__((optimize("O0"))) void pipeline_verdict(pipeline_cpu::Verdict* into) {
  using namespace pipeline_cpu;
  require_launched();
  *into = verdict;
  verdict.status = Status::fine;
  ++runs;
}
