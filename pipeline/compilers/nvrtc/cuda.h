// All that device code needs of the driver's header, which NVRTC cannot read.
#pragma once

typedef unsigned int cuuint32_t;
typedef unsigned long long cuuint64_t;
typedef struct CUtensorMap_st {
  alignas(__CUDACC_VER_MAJOR__ < 13 ? 64 : 128) cuuint64_t opaque[16];
} CUtensorMap;
