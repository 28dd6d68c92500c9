#pragma once
#include "cuda_fp16.h"

using __nv_bfloat16 = pipeline_cpu::Narrow<7>;
using __nv_bfloat162 = pipeline_cpu::Pair<__nv_bfloat16>;
using __nv_bfloat16_raw = pipeline_cpu::Raw<7>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

PIPELINE_NARROW_MATH(__nv_bfloat16, __nv_bfloat162)
PIPELINE_NARROW_CONVERSIONS(__nv_bfloat16, __nv_bfloat162, bfloat16)
