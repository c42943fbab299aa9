// The sizes of the Hopper pipeline's tile and block.
//
// Options: CONSUMERS warpgroups of 64 rows each, TILE_N (any width that wgmma has), and
// CLUSTER_SIZE blocks that share their tile of B. With TEAMS, that many consumers have the same
// rows, and the kernel's main loop gives each a part of K.
#pragma once
#include "common/gemm_operand.cuh"
#include "common/hopper_ptx.cuh"
#include "common/mma.cuh"
#include "common/wgmma.cuh"

#ifndef TEAMS
#define TEAMS 1
#endif

constexpr int CONSUMER_WARPS = CONSUMERS * 4;
constexpr int TILE_M = CONSUMERS / TEAMS * WGMMA_M;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP_SIZE;
constexpr int SUMS_PER_THREAD = WGMMA_M * TILE_N / WARPGROUP_SIZE;

#if CLUSTER_SIZE > 1
#define PIPELINE_KERNEL \
  __global__ __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER_SIZE, 1, 1)
#else
#define PIPELINE_KERNEL __global__ __launch_bounds__(THREADS, 1)
#endif
