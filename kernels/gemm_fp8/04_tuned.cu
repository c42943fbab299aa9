// Rung 4: the tensor cores no longer wait for results to be written.
// Results leave through shared memory and TMA. Where registers allow, they are first parked as
// 16-bit pairs and leave during the next tile. The host chooses the tile by the shape (see
// labkit/ops/gemm/fp8_tiles.py), and in a large GEMM pairs of blocks share their loads of B.
// A small result with a long K goes to relay.cu instead.
#include "common/pipeline/pipeline.cuh"
#if STRIP_BUFFERS
#include "common/pipeline/strip_writer.cuh"
#endif
#include "gemm_fp8/direct_epilogue.cuh"
#include "gemm_fp8/scaled_loop.cuh"

// Promotion, or 32-bit results, would need the registers that parking takes.
constexpr bool PARKS = !PROMOTED && sizeof(Output) == 2;

struct Shared {
#if STRIP_BUFFERS
  StripBuffers strips[CONSUMER_WARPS];
#endif
  EvenRing ring;
  ScaleRing scales;
};

#if STRIP_BUFFERS
struct StripEpilogue {
  using Writer = StripWriter<Output>;
  static constexpr int PAUSES = PARKS ? Writer::STRIPS : 1;

  Writer writer;
  int warp;
  Tile finished = {-1, -1};
  OUTPUT::Pair results[SUMS_PER_THREAD / 2] = {};

  __device__ StripEpilogue(Shared& shared, const Arguments& args, int warp)
      : writer{shared.strips[warp], args.c_map, args.c, args.m, args.n}, warp(warp) {}

  __device__ void take(Work work, const float (&sums)[SUMS_PER_THREAD]) {
    finished = work.tile;
#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; i += 2) {
      results[i / 2] = OUTPUT::pair(sums[i], sums[i + 1]);
    }
    if (!PARKS) write_tile();
  }

  __device__ void meanwhile(int strip) {
    if (PARKS && finished.row >= 0) write_strip(strip);
  }

  __device__ void finish() {
    if (PARKS) write_tile();
    writer.finish();
  }

  __device__ void write_tile() {
    for_each_strip<Writer::STRIPS>([&](int strip) { write_strip(strip); });
  }

  __device__ void write_strip(int strip) {
    writer.write(first_row_of(warp, finished), finished.col, strip, 0,
                 [&](int i) { return results[i / 2]; });
  }
};

using Epilogue = StripEpilogue;
#else
using Epilogue = DirectEpilogue;  // the tile is narrower than a strip
#endif

extern "C" PIPELINE_KERNEL void gemm_fp8_tuned(const __grid_constant__ Arguments args) {
  Shared& shared = dynamic_shared<Shared>();
  const BandScheduler scheduler{args.m, args.n, ceil_div(args.k, STEP_BYTES)};
  shared.scales.set_up();

  run_pipeline<ScaledLoop, Epilogue>(shared, args, scheduler, [&](int assistant) {
    load_scales(shared.scales, assistant, args, scheduler);
  });
}
