#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"

namespace tokenstep::cuda {

constexpr int RopeThreads = 128;

struct RotationArguments {
  const Row* rows;
  const float* frequencies;
  Rotation* rotations;  // [row][pair]
  int pairs;
  bool isWide;  // whether angles are float64, as Plan::angle says
};

// A block for each row.
__global__ void computeRotations(const __grid_constant__ RotationArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int position = arguments.rows[blockIdx.x].position;
  for (int pair = threadIdx.x; pair < arguments.pairs; pair += RopeThreads) {
    const float frequency = arguments.frequencies[pair];
    const double angle = arguments.isWide ? double(position) * frequency : float(position) * frequency;
    arguments.rotations[size_t(blockIdx.x) * arguments.pairs + pair] = rotation(angle);
  }
}

// Pair i of a head is elements i and i + pairs, or 2i and 2i + 1 when they are adjacent.
struct RopeSettings {
  const Rotation* rotations;
  int pairs;  // 0 for no rotation
  bool adjacentPairs;
  float scale;

  TS_DEVICE void rotate(int row, float* head, int pair) const {
    const Rotation turn = rotations[size_t(row) * pairs + pair];
    const int first = adjacentPairs ? 2 * pair : pair, second = first + (adjacentPairs ? 1 : pairs);
    const float x = head[first], y = head[second], cos = turn.cos * scale, sin = turn.sin * scale;
    head[first] = x * cos - y * sin;
    head[second] = x * sin + y * cos;
  }
};

struct RopeArguments {
  RopeSettings rope;
  Buffer buffer;
  int headSize;
};

// A thread for each pair of row y.
__global__ void rotateHeads(const __grid_constant__ RopeArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int pairs = arguments.rope.pairs, index = blockIdx.x * RopeThreads + threadIdx.x;
  const int first = index / pairs * arguments.headSize;
  if (index / pairs < arguments.buffer.width / arguments.headSize)
    arguments.rope.rotate(blockIdx.y, arguments.buffer[blockIdx.y] + first, index % pairs);
}

}  // namespace tokenstep::cuda
