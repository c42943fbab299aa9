// The product on tensor cores, by mma.sync.
//
// The weights are operand A, which has 16 rows, and the tokens are operand B, which has 8. So a few
// tokens waste little. With few tokens there are too few tiles to keep the memory busy, so a
// block's warps also take turns along K. They add their sums in a fixed order, which keeps the
// result the same from run to run.
//
// Options: a warp takes TILES times 16 rows, and TOKENS tokens. A team of ROW_WARPS warps lies side
// by side and shares the tokens. SPLITS teams take turns along K, each with a ring of DEPTH chunks.
// RESIDENT blocks must fit on a multiprocessor together.
#pragma once
#include "common/mma.cuh"
#include "gemm_weights/operands.cuh"
#include "gemm_weights/pairs.cuh"
#include "gemm_weights/staging.cuh"

constexpr int TEAM_THREADS = ROW_WARPS * WARP_SIZE;
constexpr int THREADS = SPLITS * TEAM_THREADS;
constexpr int WARP_ROWS = TILES * MMA_M;
constexpr int TOKEN_TILES = TOKENS / MMA_N;
constexpr int PARTS = TILES * TOKEN_TILES;  // of a warp's results; an MMA adds to one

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
  float4 partial_sums[SPLITS][SPLITS > 1 ? PARTS : 1][TEAM_THREADS];
};

// `Weights` copies a warp's rows of a chunk to its `Staged`, and makes operands of them there.
template <typename Weights>
__device__ void multiply_on_tensor_cores(const Operands& operands) {
  static_assert(sizeof(SharedMemory<Weights>) == SHARED_BYTES, "mma_tiles.py counts otherwise");
  auto& shared = dynamic_shared<SharedMemory<Weights>>();
  // The shuffle tells the compiler that this is the same in every lane, and so is all that follows
  // from it. That moves the loop's bookkeeping to the uniform registers.
  const int split = SPLITS > 1 ? __shfl_sync(ALL_LANES, threadIdx.x / TEAM_THREADS, 0) : 0;
  const int member = threadIdx.x % TEAM_THREADS;
  const int row_warp = member / WARP_SIZE;
  const Tile tile = tile_of_block(ROW_WARPS * WARP_ROWS, TOKENS, operands.m);
  const int first_row = tile.row + row_warp * WARP_ROWS;
  const int tokens = min(TOKENS, operands.m - tile.col);
  const int chunks = ceil_div(operands.k, STAGED_COLUMNS);

  const Weights weights(operands, first_row);
  const RowCopier<TOKENS, TEAM_THREADS> token_copier(operands.token(tile.col), tokens,
                                                     operands.runs());
  auto start_copies = [&](Stage<Weights>& stage, int chunk) {
    if (chunk < chunks) {
      weights.start_copy(stage.weights[row_warp], chunk);
      token_copier.start_copy(stage.tokens, chunk);
    }
    close_copies();  // even if there are none, so that waiting can count
  };

  Stage<Weights>* ring = shared.rings[split];
#pragma unroll
  for (int step = 0; step < DEPTH - 1; ++step) start_copies(ring[step], step * SPLITS + split);

  // The teams take turns to finish the parts, of which a lane has two neighbouring rows. If they
  // are few, it asks for their endings now. At the end, that costs a wait.
  constexpr int OWN_PARTS = ceil_div(PARTS, SPLITS);
  constexpr bool ENDINGS_FIRST = OWN_PARTS <= 4;
  auto row_of = [&](int part) { return first_row + part % TILES * MMA_M + 2 * lane_group(); };
  RowEnding endings[OWN_PARTS][2];
  auto load_endings = [&](int turn) {
    endings[turn][0] = operands.ending(row_of(turn * SPLITS + split));
    endings[turn][1] = operands.ending(row_of(turn * SPLITS + split) + 1);
  };
#pragma unroll
  for (int turn = 0; ENDINGS_FIRST && turn < OWN_PARTS; ++turn) load_endings(turn);

  float sums[PARTS][4] = {};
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
#pragma unroll
    for (int slice = 0; slice < STAGED_COLUMNS / 16; ++slice) {
      Pair b[ceil_div(TOKEN_TILES, 2)][4];  // an ldmatrix serves two tiles of tokens
#pragma unroll
      for (int j = 0; j < TOKEN_TILES; j += 2) {
        const int token = min(j * MMA_N + lane_id() / 16 * 8 + lane_id() % 8, tokens - 1);
        stage.tokens.load(b[j / 2], token, 2 * slice + lane_id() / 8 % 2);
      }
#pragma unroll
      for (int i = 0; i < TILES; ++i) {
        Pair a[4];
        held[i].dequantize(a, slice);
#pragma unroll
        for (int j = 0; j < TOKEN_TILES; ++j) {
          mma_16(sums[j * TILES + i], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  }

  auto own_sums = [&](int part) {
    return float4{sums[part][0], sums[part][1], sums[part][2], sums[part][3]};
  };
  if constexpr (SPLITS > 1) {
    __syncthreads();  // every team has finished with its ring, whose memory the sums now take
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
      shared.partial_sums[split][part][member] = own_sums(part);
    }
    __syncthreads();  // every team's sums are there
  }

#pragma unroll
  for (int turn = 0; turn < OWN_PARTS; ++turn) {
    const int part = turn * SPLITS + split;
    if (part >= PARTS) break;
    if constexpr (!ENDINGS_FIRST) load_endings(turn);
    float4 total = SPLITS > 1 ? shared.partial_sums[0][part][member] : own_sums(turn);
#pragma unroll
    for (int other = 1; other < SPLITS; ++other) {
      const float4 more = shared.partial_sums[other][part][member];
      total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
    }
    const auto& [first, second] = endings[turn];
    const int token = tile.col + part / TILES * MMA_N + 2 * lane_member();
    operands.store_pair(token, row_of(part), first(total.x), second(total.z));
    operands.store_pair(token + 1, row_of(part), first(total.y), second(total.w));
  }
}
