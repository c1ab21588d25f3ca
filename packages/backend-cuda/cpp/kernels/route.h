// The recipe is that of recipe/route.h.
#pragma once

#include "device_batch.h"
#include "kernels/ranks.h"

namespace tokenstep::cuda {

struct RouteArguments {
  Buffer scores, choices, weights;
  bool overAll;
};

// A warp for each row, with an int of shared memory for each choice.
__global__ __launch_bounds__(Warp) void route(const __grid_constant__ RouteArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const float* scores = arguments.scores[blockIdx.x];
  const int count = arguments.choices.width, experts = arguments.scores.width;
  int* chosen = sharedMemory<int>();
  Rank last = AboveAll;
  for (int place = 0; place < count; place++) {
    last = bestBelow(last, scores, 0, experts);
    if (threadIdx.x == 0) chosen[place] = numberOf(last);
  }
  __syncthreads();
  const float peak = scores[chosen[0]];
  float mass = 0;
  for (int index = threadIdx.x % Lanes; index < (arguments.overAll ? experts : count); index += Lanes)
    mass += exp(scores[arguments.overAll ? index : chosen[index]] - peak);
  mass = sumLanes(mass);
  for (int place = threadIdx.x; place < count; place += Warp) {
    arguments.choices[blockIdx.x][place] = float(chosen[place]);
    arguments.weights[blockIdx.x][place] = exp(scores[chosen[place]] - peak) / mass;
  }
}

}  // namespace tokenstep::cuda
