// Stands in for CUDA's header: __nv_bfloat16 and __nv_bfloat162.
#pragma once
#include "cuda_fp16.h"

#define LABKIT_ONE __nv_bfloat16
#define LABKIT_TWO __nv_bfloat162
#define LABKIT_WORD bfloat16
#define LABKIT_PTX "bf16"
#define LABKIT_ONE_BITS 0x3f80
#define LABKIT_WIDENED(bits) __uint_as_float(unsigned(bits) << 16)
#include "sixteen_bits.h"

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
