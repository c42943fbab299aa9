// Stands in for CUDA's header: __half and __half2.
#pragma once

#define LABKIT_ONE __half
#define LABKIT_TWO __half2
#define LABKIT_WORD half
#define LABKIT_PTX "f16"
#define LABKIT_ONE_BITS 0x3c00
#define LABKIT_WIDENED labkit_widened_half
#include "sixteen_bits.h"

using half = __half;
using half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
