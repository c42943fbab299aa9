// The product on tensor cores, by mma.sync.
//
// The weights are operand A, which has 16 rows, and the tokens are operand B, which has 8. So a few
// tokens waste little. With few tokens there are too few tiles to keep the memory busy, so a block's
// warps also take turns along K. They add their sums in a fixed order, and so always get the same.
//
// Options: a warp takes TILES times 16 rows, and TOKENS tokens. ROW_WARPS warps lie side by side and
// share the tokens, and SPLITS such teams take turns along K. Each has a ring of DEPTH chunks.
#pragma once
#include "common/mma.cuh"
#include "gemm_weights/operands.cuh"
#include "gemm_weights/pairs.cuh"
#include "gemm_weights/staging.cuh"

constexpr int TEAM_THREADS = ROW_WARPS * WARP_SIZE;
constexpr int THREADS = SPLITS * TEAM_THREADS;
constexpr int WARP_ROWS = TILES * MMA_M;
constexpr int TOKEN_TILES = TOKENS / MMA_N;

// c += a * b, for 16 columns. sm_75 takes 8 at a time.
__device__ inline void mma_16(float (&c)[4], const Pair (&a)[4], Pair b_first, Pair b_second) {
#if __CUDA_ARCH__ >= 800 && !defined(AS_ON_SM_75)
  asm("mma.sync.aligned.m16n8k16.row.col.f32." REAL_TYPE "." REAL_TYPE ".f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b_second : b_first));
  }
#endif
}

// One chunk of a team's operands.
template <typename Weights>
struct Stage {
  StagedRows<TOKENS> tokens;
  typename Weights::Staged weights[ROW_WARPS];
};

template <typename Weights>
union SharedMemory {
  Stage<Weights> rings[SPLITS][DEPTH];
  float4 partial_sums[SPLITS > 1 ? SPLITS : 1][SPLITS > 1 ? TILES * TOKEN_TILES : 1][TEAM_THREADS];
};

// `Weights` copies a warp's rows of a chunk to its `Staged`, and makes operands of them there.
template <typename Weights>
__device__ void multiply_on_tensor_cores(const Operands& operands) {
  static_assert(sizeof(SharedMemory<Weights>) == SHARED_BYTES, "mma_tiles.py counts otherwise");
  auto& shared = dynamic_shared<SharedMemory<Weights>>();
  const int split = threadIdx.x / TEAM_THREADS;
  const int member = threadIdx.x % TEAM_THREADS;
  const int row_warp = member / WARP_SIZE;
  const Tile tile = tile_of_block(ROW_WARPS * WARP_ROWS, TOKENS, operands.m);
  const int first_row = tile.row + row_warp * WARP_ROWS;
  const int tokens = min(TOKENS, operands.m - tile.col);
  const int chunks = ceil_div(operands.k, STAGED_COLUMNS);

  const Weights weights(operands, first_row);
  const uint4* first_token = reinterpret_cast<const uint4*>(operands.token(tile.col));
  auto start_copies = [&](Stage<Weights>& stage, int chunk) {
    if (chunk < chunks) {
      weights.start_copy(stage.weights[row_warp], chunk);
      stage.tokens.template start_copy<TEAM_THREADS>(first_token, tokens, operands.runs(), chunk);
    }
    close_copies();  // even if there are none, so that waiting can count
  };

  Stage<Weights>* ring = shared.rings[split];
#pragma unroll
  for (int step = 0; step < DEPTH - 1; ++step) start_copies(ring[step], step * SPLITS + split);

  // A lane has two neighbouring rows of each tile. Asking for their endings after the loop costs a
  // wait, which only a large tile, with no registers to spare, can afford.
  constexpr bool ENDINGS_FIRST = TOKENS <= 32;
  RowEnding endings[TILES][2];
  auto load_endings = [&] {
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
      endings[i / 2][i % 2] = operands.ending(first_row + i / 2 * MMA_M + 2 * lane_group() + i % 2);
    }
  };
  if constexpr (ENDINGS_FIRST) load_endings();

  float sums[TILES][TOKEN_TILES][4] = {};
  int current = 0, previous = DEPTH - 1;
  for (int chunk = split; chunk - split < chunks; chunk += SPLITS) {
    wait_for_copies<DEPTH - 2>();
    // The team's copies of this chunk have landed, and it has finished with the one before.
    if constexpr (ROW_WARPS == 1) {
      __syncwarp();
    } else {
      __syncthreads();
    }
    start_copies(ring[previous], chunk + (DEPTH - 1) * SPLITS);
    const Stage<Weights>& stage = ring[current];
    previous = current;
    current = current + 1 < DEPTH ? current + 1 : 0;
    if (chunk >= chunks) break;

    typename Weights::Held held[TILES];
#pragma unroll
    for (int i = 0; i < TILES; ++i) held[i] = weights.hold(stage.weights[row_warp], i);
    Pair b[TOKEN_TILES][4];
#pragma unroll
    for (int slice = 0; slice < STAGED_COLUMNS / 16; ++slice) {
      if (slice % 2 == 0) {
#pragma unroll
        for (int j = 0; j < TOKEN_TILES; ++j) {
          const int token = min(j * MMA_N + lane_id() % 8, tokens - 1);
          stage.tokens.load(b[j], token, 2 * slice + lane_id() / 8);
        }
      }
#pragma unroll
      for (int i = 0; i < TILES; ++i) {
        Pair a[4];
        held[i].dequantize(a, slice);
#pragma unroll
        for (int j = 0; j < TOKEN_TILES; ++j) {
          mma_16(sums[i][j], a, b[j][slice % 2 * 2], b[j][slice % 2 * 2 + 1]);
        }
      }
    }
  }

  if constexpr (!ENDINGS_FIRST) load_endings();
  if constexpr (SPLITS > 1) {
    __syncthreads();  // every team has finished with its ring, whose memory the sums now take
#pragma unroll
    for (int part = 0; part < TILES * TOKEN_TILES; ++part) {
      const float(&sum)[4] = sums[part % TILES][part / TILES];
      shared.partial_sums[split][part][member] = {sum[0], sum[1], sum[2], sum[3]};
    }
    __syncthreads();  // every team's sums are there
  }

#pragma unroll
  for (int part = 0; part < TILES * TOKEN_TILES; ++part) {
    if (part % SPLITS != split) continue;
    const int i = part % TILES, j = part / TILES;
    float4 total = {sums[i][j][0], sums[i][j][1], sums[i][j][2], sums[i][j][3]};
    // In the same order for every token, so that a token's results do not depend on its place.
    if constexpr (SPLITS > 1) total = shared.partial_sums[0][part][member];
#pragma unroll
    for (int other = 1; other < SPLITS; ++other) {
      const float4 more = shared.partial_sums[other][part][member];
      total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
    }
    const int row = first_row + i * MMA_M + 2 * lane_group();
    const int token = tile.col + j * MMA_N + 2 * lane_member();
    operands.store_pair(token, row, endings[i][0](total.x), endings[i][1](total.z));
    operands.store_pair(token + 1, row, endings[i][0](total.y), endings[i][1](total.w));
  }
}
