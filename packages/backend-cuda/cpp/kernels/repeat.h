// The end of a step in a batch that repeats: what Batch::finishStep does on the host, for the rows on the device.
#pragma once

#include "kernels/draw.h"

namespace tokenstep::cuda {

struct RepeatArguments {
  BatchHeader* header;
  Row* rows;
  DeviceChunk* chunks;  // null for a plan without states
  int count;
};

constexpr int RepeatThreads = 512;

// One block, with a warp for each row. After a stop the rows stay as they are, so the steps that are still queued write
// only to a position and a state that nobody reads.
__global__ __launch_bounds__(RepeatThreads, 1) void advanceRows(const __grid_constant__ RepeatArguments arguments) {
  BatchHeader& header = *arguments.header;
  const BatchHeader before = header;
  awaitEarlierKernels();
  if (before.hasStopped) return;
  __syncthreads();
  if (threadIdx.x == 0) header.choices += arguments.count;
  for (int index = threadIdx.x / Warp; index < arguments.count; index += blockDim.x / Warp) {
    Row& row = arguments.rows[index];
    Draw& draw = before.draws[index];
    const auto* best = reinterpret_cast<const Candidate*>(row.result + 1);
    const int32_t token = draw.topK > 1 ? guessDraw(draw, Noise(draw, row.position + 1), best) : best[0].token;
    __syncwarp();
    if (threadIdx.x % Warp != 0) continue;
    row.position++;
    row.token = before.choices[index] = draw.history[row.position % Draw::HistoryTokens] = token;
    row.result = reinterpret_cast<ScanSums*>(reinterpret_cast<std::byte*>(row.result) + before.stepResultBytes);
    if (arguments.chunks) {
      DeviceChunk& chunk = arguments.chunks[index];
      float* written = chunk.to;
      chunk.to = chunk.spare, chunk.from = chunk.spare = written, chunk.replay = 0;
    }
    for (int stop = 0; stop < before.stopTokenCount; stop++) {
      if (before.stopTokens[stop] == token) header.hasStopped = 1;
    }
  }
}

}  // namespace tokenstep::cuda
