// Of the driver's API, only what a kernel's signature may need.
#pragma once

#define CUDA_VERSION CUDART_VERSION

struct alignas(64) CUtensorMap { unsigned long long opaque[16]; };
