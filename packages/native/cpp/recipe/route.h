// The choice of experts for one row, and their weights:
//
//   weight[rank] = exp(score[choice[rank]] - peak) / mass
//
// The peak is the first choice's score. The mass is the sum of exp(score - peak), by the lanes of order.h, over the
// choices in the order of their ranks, or over all experts.
#pragma once

#include "recipe/math.h"
#include "recipe/order.h"

namespace tokenstep {

// NaN first, then the higher score, then the lower number.
TS_INLINE bool ranksBefore(float score, int number, float otherScore, int otherNumber) {
  const bool isNan = score != score, isOtherNan = otherScore != otherScore;
  if (isNan != isOtherNan) return isNan;
  return score > otherScore || (!(score < otherScore) && number < otherNumber);
}

// For choices that have been made.
TS_INLINE void weighChoices(const float* scores, int experts, const float* choices, int count, bool overAll,
                            float* weights) {
  const float peak = scores[int(choices[0])];
  float mass[Lanes] = {};
  for (int index = 0; index < (overAll ? experts : count); index++)
    mass[index % Lanes] += exp(scores[overAll ? index : int(choices[index])] - peak);
  for (int half = Lanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; lane++) mass[lane] += mass[lane + half];
  }
  for (int rank = 0; rank < count; rank++) weights[rank] = exp(scores[int(choices[rank])] - peak) / mass[0];
}

}  // namespace tokenstep
