#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"

namespace tokenstep::cuda {

struct NormStatistics {
  float mean, factor;
};

struct NormSettings {
  const float *weight, *bias;  // either may be null
  int size;                    // 0 for no norm
  float epsilon;
  bool subtractMean;

  TS_DEVICE float apply(NormStatistics statistics, float value, int index) const {
    value = (value - statistics.mean) * statistics.factor;
    if (weight) value *= weight[index];
    return bias ? value + bias[index] : value;
  }
};

// Calls `add(value)` for a lane's elements in order. That is one chain of additions, so loads run well ahead of it.
template <class Add>
TS_DEVICE void forEachOfLane(const float* values, int size, Add add) {
  constexpr int Ahead = 32;
  int index = threadIdx.x % Lanes;
  for (; index + (Ahead - 1) * Lanes < size; index += Ahead * Lanes) {
    float loaded[Ahead];
    TS_UNROLL for (int step = 0; step < Ahead; step++) loaded[step] = values[index + step * Lanes];
    TS_UNROLL for (int step = 0; step < Ahead; step++) add(loaded[step]);
  }
  for (; index < size; index += Lanes) add(values[index]);
}

// For a whole block, whose first warp does the sums. `shared` is in shared memory.
TS_DEVICE NormStatistics measureForNorm(const NormSettings& norm, const float* values, NormStatistics& shared) {
  if (threadIdx.x < Warp) {
    float sum = 0, squares = 0;
    if (norm.subtractMean) forEachOfLane(values, norm.size, [&](float value) { sum += value; });
    const float mean = norm.subtractMean ? sumLanes(sum) / float(norm.size) : 0;
    forEachOfLane(values, norm.size, [&](float value) { squares = fma(value - mean, value - mean, squares); });
    const float factor = 1 / sqrtf(sumLanes(squares) / float(norm.size) + norm.epsilon);
    if (threadIdx.x == 0) shared = {mean, factor};
  }
  __syncthreads();
  return shared;
}

}  // namespace tokenstep::cuda
