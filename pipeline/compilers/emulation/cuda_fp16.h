#pragma once
#include "narrow.h"

using __half = emulation::Narrow<10>;
using half = __half;
inline float __half2float(__half x) { return x; }
inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
