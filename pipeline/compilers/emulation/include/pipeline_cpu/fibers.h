// Runs one block. Each of its threads is a fiber, which yields only where it must wait.
#pragma once
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "vectors.h"
#include "verdict.h"

static uint3 threadIdx, blockIdx;
static dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace pipeline_cpu {

constexpr size_t stack_bytes = 256 << 10;
constexpr unsigned max_threads = 1024;

struct Fiber {
  jmp_buf resume;
  uint3 index;
  bool finished;
  unsigned awaited;  // the generation that will release it from __syncthreads()
};
struct Warp {
  unsigned running, waiting;  // a bit for each lane
  alignas(32) char values[32][32];
};

static Fiber fibers[max_threads];
static Warp warps[max_threads / 32];
static jmp_buf scheduler;
static void (*body)();
static bool in_kernel, is_polling;
static unsigned current, running, waiting, generation, created;
static unsigned long long progress;
static char* stacks;

// swapcontext() makes a system call at every switch, so it only starts fibers.
__attribute__((noinline)) static void yield() {
  if (!_setjmp(fibers[current].resume)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume(unsigned thread) {
  current = thread;
  threadIdx = fibers[thread].index;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

// Ends the run as a skip. It stands in for the code that the CPU device cannot run.
[[noreturn]] PIPELINE_COLD void lacks(const char* reason) {
  conclude(Status::skipped, "%s", reason);
  if (in_kernel) _longjmp(scheduler, 1);
  throw Stop{};
}

static void sync_block() {
  const unsigned entered = generation;
  fibers[current].awaited = entered + 1;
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

// Called by an operation that a loop may repeat until another thread acts. After many, the others get a turn.
inline void poll() {
  static unsigned calls;
  if (++calls % 1024 || !in_kernel) return;
  is_polling = true;
  yield();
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

PIPELINE_COLD void create(unsigned thread) {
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

// Fibers that stopped in the middle of a kernel cannot be used again.
PIPELINE_COLD void abandon_block() {
  created = waiting = 0;
  ++generation;
  memset(warps, 0, sizeof warps);
}

// Returns early if there is a verdict.
static void run_block(unsigned threads) {
  constexpr unsigned most_idle_turns = 1 << 16;
  for (unsigned t = 0; t < threads; ++t) fibers[t].finished = false, warps[t / 32].running |= 1u << t % 32;
  unsigned idle_turns = 0;
  for (running = threads; running;) {
    const auto before = progress;
    unsigned polling = 0;
    for (unsigned t = 0; t < threads; ++t) {
      if (fibers[t].finished) continue;
      is_polling = false;
      resume(t);
      if (verdict.status != Status::fine) return;
      polling += is_polling;
    }
    idle_turns = progress == before ? idle_turns + polling : 0;
    if (progress == before && !polling) return conclude(Status::crashed, "deadlock: threads wait at different barriers");
    if (idle_turns > most_idle_turns)
      return conclude(Status::skipped, "waits for another block, and the CPU device runs one block at a time");
  }
}

}  // namespace pipeline_cpu
