#pragma once
#include "pipeline_cpu/narrow.h"

using __half = pipeline_cpu::Narrow<10>;
using __half2 = pipeline_cpu::Pair<__half>;
using __half_raw = pipeline_cpu::Raw<10>;
using half = __half;
using half2 = __half2;
using __nv_half = __half;
using __nv_half2 = __half2;

PIPELINE_NARROW_MATH(__half, __half2)
PIPELINE_NARROW_CONVERSIONS(__half, __half2, half)
