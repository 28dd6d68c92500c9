// For a step with `dependent: true`, which from sm_90 may start before the step ahead of it has ended.
// On older cards, and on the CPU, steps never overlap and these do nothing.
#pragma once

// Lets the next step start, once every block of this one has called this or ended.
__device__ inline void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the step ahead has ended, and its writes can be read.
__device__ inline void await_prerequisites() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
