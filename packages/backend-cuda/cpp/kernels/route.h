// The recipe is that of recipe/route.h.
#pragma once

#include "device_batch.h"
#include "kernels/ranks.h"
#include "recipe/route.h"

namespace tokenstep::cuda {

struct RouteArguments {
  Route op;
  Buffer scores, choices, weights;
  const float* bias;  // or null
};

// With a bias or groups, a key for each expert follows.
struct RouteScratch {
  int chosen[MaxChoices];
  float groupScores[MaxChoices];

  static size_t bytes(const Route& op, int experts) {
    return sizeof(RouteScratch) + (op.bias || op.groups > 1 ? experts * sizeof(float) : 0);
  }
};

// What the experts are ranked by.
TS_DEVICE const float* routeKeys(const RouteArguments& arguments, const float* scores, RouteScratch& shared) {
  const Route& op = arguments.op;
  if (!arguments.bias && op.groups == 1) return scores;
  const int experts = arguments.scores.width, size = experts / op.groups;
  float* keys = reinterpret_cast<float*>(&shared + 1);
  for (int expert = threadIdx.x; expert < experts; expert += Warp)
    keys[expert] = arguments.bias ? scores[expert] + arguments.bias[expert] : scores[expert];
  __syncthreads();
  if (op.groups == 1) return keys;
  for (int group = threadIdx.x; group < op.groups; group += Warp)
    shared.groupScores[group] = groupScore(keys + group * size, size);
  __syncthreads();
  for (int expert = threadIdx.x; expert < experts; expert += Warp) {
    if (!isGroupChosen(op, shared.groupScores, expert / size)) keys[expert] = -INFINITY;
  }
  __syncthreads();
  return keys;
}

// A warp for each row.
__global__ __launch_bounds__(Warp) void route(const __grid_constant__ RouteArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const Route& op = arguments.op;
  RouteScratch& shared = *sharedMemory<RouteScratch>();
  const float *scores = arguments.scores[blockIdx.x], *keys = routeKeys(arguments, scores, shared);
  const int experts = arguments.scores.width;
  Rank last = AboveAll;
  for (int place = 0; place < op.count; place++) {
    last = bestBelow(last, keys, 0, experts);
    if (threadIdx.x == 0) shared.chosen[place] = numberOf(last);
  }
  __syncthreads();
  const bool overAll = op.over == Route::Over::All;
  const float peak = scores[shared.chosen[0]];
  float mass = 0;
  for (int index = threadIdx.x % Lanes; index < (overAll ? experts : op.count); index += Lanes)
    mass += shareOf(op, scores[overAll ? index : shared.chosen[index]], peak);
  mass = sumLanes(mass);
  for (int place = threadIdx.x; place < op.count; place += Warp) {
    arguments.choices[blockIdx.x][place] = float(shared.chosen[place]);
    arguments.weights[blockIdx.x][place] = weightOf(op, shareOf(op, scores[shared.chosen[place]], peak), mass);
  }
}

}  // namespace tokenstep::cuda
