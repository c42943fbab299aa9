// Stands in for the driver's header, of which a kernel needs only the tensor map.
#pragma once
#include <stdint.h>

typedef struct __align__(64) CUtensorMap_st { uint64_t opaque[16]; } CUtensorMap;
