// Made-up inputs for the trials of a load, and the digests by which their results are compared.
#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"

namespace tokenstep::cuda {

struct TrialArguments {
  Buffer buffer;
  uint32_t* digests;
};

constexpr int TrialThreads = 256;

TS_DEVICE uint32_t mixBits(uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x9e3779b1;
  return (bits ^ bits >> 15) * 0x9e3779b1;
}

// A block for each row. A word is a float under 2, or two halves from 1 to 2, of either sign.
__global__ __launch_bounds__(TrialThreads) void writeNoise(const __grid_constant__ TrialArguments arguments) {
  awaitEarlierKernels();
  const Buffer& buffer = arguments.buffer;
  for (int index = threadIdx.x; index < buffer.stride; index += TrialThreads)
    buffer[blockIdx.x][index] = fromBits((mixBits(blockIdx.x * buffer.stride + index) & 0xbfffbfff) | 0x3c003c00);
}

// A block for each row, which adds to that row's digest.
__global__ __launch_bounds__(TrialThreads) void addDigests(const __grid_constant__ TrialArguments arguments) {
  awaitEarlierKernels();
  const auto add = [](uint32_t a, uint32_t b) { return a + b; };
  uint32_t own = 0, *ofWarps = sharedMemory<uint32_t>();
  _Pragma("unroll 8") for (int index = threadIdx.x; index < arguments.buffer.width; index += TrialThreads) {
    own += mixBits(toBits(arguments.buffer[blockIdx.x][index]) ^ index);
  }
  own = foldThreads<Warp>(own, add);
  if (threadIdx.x % Warp == 0) ofWarps[threadIdx.x / Warp] = own;
  __syncthreads();
  for (int warp = 0; threadIdx.x == 0 && warp < TrialThreads / Warp; warp++)
    arguments.digests[blockIdx.x] += ofWarps[warp];
}

}  // namespace tokenstep::cuda
