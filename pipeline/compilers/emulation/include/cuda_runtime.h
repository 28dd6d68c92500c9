// What nvcc gives every file, for the host's compiler. syntax.py rewrites the constructs that no macro can.
#pragma once

// Leaves out libstdc++'s special functions, such as std::riemann_zeta. No kernel can call them, and they take a fifth
// of a small one's compile time. Files count on the two headers that they bring in.
#define _GLIBCXX_BITS_SPECFUN_H
#if __has_include(<bits/stl_algobase.h>)
#include <bits/stl_algobase.h>
#endif
#include <limits>

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <type_traits>
#include <utility>

// These come after the C library, which leaves out some of its own declarations for nvcc.
#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 8
#define CUDART_VERSION 12080
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__

#define PIPELINE_EXPORT __attribute__((visibility("default"), externally_visible))
#define __global__ __global__
#define __shared__ __shared__
#define __device__
#define __host__
#define __managed__
#define __constant__ PIPELINE_EXPORT
#define __grid_constant__
#define __forceinline__ inline
#define __inline_hint__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __cluster_dims__(...)
#define __builtin_assume(...) ((void)0)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CUDART_CB

#include "pipeline_cpu/arithmetic.h"
#include "pipeline_cpu/launch.h"
#include "pipeline_cpu/memory.h"
#include "pipeline_cpu/runtime_api.h"
#include "pipeline_cpu/warps.h"
