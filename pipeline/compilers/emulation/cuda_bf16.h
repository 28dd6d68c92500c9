#pragma once
#include "narrow.h"

using __nv_bfloat16 = emulation::Narrow<7>;
using nv_bfloat16 = __nv_bfloat16;
inline float __bfloat162float(__nv_bfloat16 x) { return x; }
inline __nv_bfloat16 __float2bfloat16(float x) { return x; }
inline __nv_bfloat16 __float2bfloat16_rn(float x) { return x; }
