// Runs a grid one block at a time. Each thread of a block is a fiber, which yields only where it must wait.
#pragma once
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

struct uint3 { unsigned x, y, z; };
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static uint3 threadIdx, blockIdx;
static dim3 blockDim, gridDim;

namespace emulation {

constexpr size_t stack_bytes = 256 << 10;
constexpr unsigned max_threads = 1024;

struct Fiber { jmp_buf resume; uint3 index; bool finished; };
struct Warp { unsigned running, waiting; unsigned long long values[32]; };

static Fiber fibers[max_threads];
static Warp warps[max_threads / 32];
static jmp_buf scheduler;
static void (*body)();
static unsigned current, running, waiting, generation, created;
static unsigned long long progress;
static char* stacks;
alignas(1024) static unsigned char dynamic_shared[256 << 10];

// swapcontext() makes a system call at every switch, so it only starts fibers.
__attribute__((noinline)) static void yield() {
  if (!_setjmp(fibers[current].resume)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume(unsigned thread) {
  current = thread;
  threadIdx = fibers[thread].index;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

static void sync_block() {
  const unsigned entered = generation;
  ++waiting, ++progress;
  while (generation == entered) {
    if (waiting == running) waiting = 0, ++generation;
    else yield();
  }
}

static void sync_warp(unsigned mask) {
  Warp& warp = warps[current / 32];
  const unsigned self = 1u << current % 32;
  warp.waiting |= self, ++progress;
  while (warp.waiting & self) {
    if (!(mask & warp.running & ~warp.waiting)) warp.waiting &= ~(mask | self);
    else yield();
  }
}

static void thread_main() {
  for (;;) {
    yield();
    body();
    fibers[current].finished = true;
    warps[current / 32].running &= ~(1u << current % 32);
    --running, ++progress;
  }
}

__attribute__((noinline)) static void create(unsigned thread) {
  if (!stacks) {
    stacks = (char*)mmap(0, max_threads * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks + thread * stack_bytes, .ss_size = stack_bytes - thread * 64};
  makecontext(&context, thread_main, 0);
  current = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((destructor)) static void release() {
  if (stacks) munmap(stacks, max_threads * stack_bytes);
}

static void run_block(unsigned threads, size_t shared_bytes) {
  memset(dynamic_shared, 0xff, shared_bytes);  // NaN, for kernels that read what they never wrote
  for (unsigned t = 0; t < threads; ++t) fibers[t].finished = false, warps[t / 32].running |= 1u << t % 32;
  for (running = threads; running;) {
    const auto before = progress;
    for (unsigned t = 0; t < threads; ++t)
      if (!fibers[t].finished) resume(t);
    if (progress == before) fputs("deadlock: threads wait at different barriers\n", stderr), abort();
  }
}

// Arguments arrive by address, as they do for cuLaunchKernel.
template <class P> P argument(const void* address) {
  P value;
  memcpy((void*)&value, address, sizeof(P));
  return value;
}

template <class... P> void launch(void (*kernel)(P...), const dim3* shape, size_t shared_bytes, void** given) {
  static void (*function)(P...);
  static std::tuple<P...> arguments;
  function = kernel;
  arguments = std::tuple<P...>{argument<P>(*given++)...};
  body = [] { std::apply(function, arguments); };
  gridDim = shape[0], blockDim = shape[1];
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  while (created < threads) create(created++);
  for (unsigned t = 0; t < threads; ++t)
    fibers[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block(threads, shared_bytes);
}

}  // namespace emulation

// What follows the user's file names only these, which no macro of theirs can change.
struct pipeline_launch { const dim3* shape; size_t shared_bytes; void** given; };
extern "C" __attribute__((visibility("default"))) void pipeline_emulate(const pipeline_launch*);
template <class Kernel> void pipeline_run(Kernel kernel, const pipeline_launch* launch) {
  emulation::launch(kernel, launch->shape, launch->shared_bytes, launch->given);
}
#define EMULATED_ENTRY(kernel) \
  void pipeline_emulate(const pipeline_launch* pipeline_given) { pipeline_run(kernel, pipeline_given); }
