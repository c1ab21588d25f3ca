// The recipe is that of recipe/summary.h.
#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"
#include "recipe/summary.h"

namespace tokenstep::cuda {

struct SummaryArguments {
  Summary op;
  const DeviceChunk* chunks;
  Buffer input, trigger, output;  // the trigger's values may be null
};

constexpr int SummaryThreads = 128;

// A block for each chunk. The memory and the sums are in shared memory, and every thread follows the progress itself.
__global__ __launch_bounds__(SummaryThreads) void summarize(const __grid_constant__ SummaryArguments arguments) {
  allowNextKernel();
  const DeviceChunk chunk = arguments.chunks[blockIdx.x];
  awaitEarlierKernels();
  const Summary& op = arguments.op;
  const int width = arguments.input.width;
  float *memory = sharedMemory<float>(), *sums = memory + width;
  const auto forOwn = [&](const auto& body) {
    for (int index = threadIdx.x; index < width; index += SummaryThreads) body(index);
  };
  const auto kept = [&](int index) { return chunk.from ? chunk.from[op.state.offset + index] : 0; };
  forOwn([&](int index) { memory[index] = kept(index), sums[index] = kept(width + index); });
  SummaryProgress progress{kept(2 * width), kept(2 * width + 1), kept(2 * width + 2)};

  // Steps below 0 are replayed.
  for (int step = -chunk.replay;; step++) {
    if (step == (chunk.journal ? 0 : chunk.rows)) {
      float* to = chunk.to + op.state.offset;
      forOwn([&](int index) { to[index] = memory[index], to[width + index] = sums[index]; });
      if (threadIdx.x == 0) *reinterpret_cast<SummaryProgress*>(to + 2 * width) = progress;
    }
    if (step == chunk.rows) return;
    const float* input =
        step < 0 ? chunk.from + op.state.journal(chunk.replay + step) : arguments.input[chunk.row(step)];
    const float trigger = step < 0 ? input[width] : arguments.trigger.values ? *arguments.trigger[chunk.row(step)] : 1;
    if (step >= 0 && chunk.journal) {
      float* to = chunk.to + op.state.journal(step);
      forOwn([&](int index) { to[index] = input[index]; });
      if (threadIdx.x == 0) to[width] = trigger;
    }
    if (step >= 0) forOwn([&](int index) { arguments.output[chunk.row(step)][index] = memory[index]; });
    forOwn([&](int index) { sums[index] += input[index]; });
    if (!progress.count(op, trigger)) continue;

    __syncthreads();
    float distance = 0;
    for (int index = threadIdx.x % Lanes; index < width; index += Lanes)
      distance += summaryDistance(op, memory[index], sums[index]);
    const float gate = progress.finish(op, sumLanes(distance), width);
    __syncthreads();
    forOwn([&](int index) { memory[index] = summaryUpdate(op, memory[index], sums[index], gate), sums[index] = 0; });
  }
}

}  // namespace tokenstep::cuda
