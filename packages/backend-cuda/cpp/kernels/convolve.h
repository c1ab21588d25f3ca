// Operations whose memory is their last few input rows: the convolution of the CPU's convolve.h, and the delay.
#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"

namespace tokenstep::cuda {

struct ConvolveArguments {
  const DeviceChunk* chunks;
  Buffer input, output;  // a delay may lack either
  StatePlace state;
  const float* taps;  // null for a delay
  const float* bias;  // or null
  Activation activation;
  int dilation = 1;
};

constexpr int ConvolveThreads = 128;

// Block (x, y, z) takes some channels of chunk y, and every gridDim.z-th row from the z-th.
__global__ __launch_bounds__(ConvolveThreads) void convolve(const __grid_constant__ ConvolveArguments arguments) {
  allowNextKernel();
  const DeviceChunk chunk = arguments.chunks[blockIdx.y];
  const size_t width = arguments.state.journalRow, channel = blockIdx.x * ConvolveThreads + threadIdx.x;
  const int remembered = int(arguments.state.memory / width), tapCount = remembered / arguments.dilation + 1;
  awaitEarlierKernels();
  if (channel >= width) return;
  // The remembered rows, and then the chunk's own.
  const auto recent = [&](int index) {
    if (index >= remembered) return arguments.input[chunk.row(index - remembered)][channel];
    return chunk.from ? chunk.from[arguments.state.offset + (chunk.replay + index) * width + channel] : 0;
  };
  for (int step = blockIdx.z; arguments.output.values && step < chunk.rows; step += gridDim.z) {
    float sum = 0;
    for (int tap = 0; arguments.taps && tap < tapCount; tap++)
      sum = fma(arguments.taps[channel * tapCount + tap], recent(step + tap * arguments.dilation), sum);
    if (arguments.bias) sum += arguments.bias[channel];
    arguments.output[chunk.row(step)][channel] = arguments.taps ? activate(arguments.activation, sum) : recent(step);
  }
  const int skipped = chunk.journal ? 0 : chunk.rows;
  for (int index = blockIdx.z; arguments.input.values && index < remembered + chunk.rows - skipped; index += gridDim.z)
    chunk.to[arguments.state.offset + index * width + channel] = recent(skipped + index);
}

}  // namespace tokenstep::cuda
