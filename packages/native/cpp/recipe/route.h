// The choice of experts for one row, and their weights:
//
//   key[expert]  = score[expert] + bias[expert], or -infinity outside the best groups
//   weight[rank] = share(choice[rank]) / mass * scale
//
// The choices are the best keys. A share is exp(score - peak), where the peak is the first choice's score, or in a
// linear route the score itself. The mass is the sum of the shares, by the lanes of order.h, over the choices in the
// order of their ranks, or over all experts. A linear route over all experts has a mass of 1.
#pragma once

#include "operation_table.h"
#include "recipe/math.h"
#include "recipe/order.h"

namespace tokenstep {

// NaN first, then the higher score, then the lower number.
TS_INLINE bool ranksBefore(float score, int number, float otherScore, int otherNumber) {
  const bool isNan = score != score, isOtherNan = otherScore != otherScore;
  if (isNan != isOtherNan) return isNan;
  return score > otherScore || (!(score < otherScore) && number < otherNumber);
}

// The sum of the two best of a group's keys.
TS_INLINE float groupScore(const float* keys, int size) {
  float best = -INFINITY, second = -INFINITY;
  for (int index = 0; index < size; index++) {
    second = max(min(keys[index], best), second);
    best = max(keys[index], best);
  }
  return best + second;
}

TS_INLINE bool isGroupChosen(const Route& op, const float* groupScores, int group) {
  int better = 0;
  for (int other = 0; other < op.groups; other++)
    better += ranksBefore(groupScores[other], other, groupScores[group], group);
  return better < op.chosenGroups;
}

TS_INLINE float shareOf(const Route& op, float score, float peak) { return op.isLinear ? score : exp(score - peak); }

TS_INLINE float weightOf(const Route& op, float share, float mass) {
  // Sigmoids that have all reached zero give weights of zero.
  if (op.isLinear) mass = op.over == Route::Over::All ? 1 : mass + 1e-20f;
  return share / mass * op.scale;
}

// For choices that have been made.
TS_INLINE void weighChoices(const Route& op, const float* scores, int experts, const float* choices, float* weights) {
  const bool overAll = op.over == Route::Over::All;
  const float peak = scores[int(choices[0])];
  const float mass = sumByLanes(overAll ? experts : op.count, [&](int index, float sum) {
    return sum + shareOf(op, scores[overAll ? index : int(choices[index])], peak);
  });
  for (int rank = 0; rank < op.count; rank++)
    weights[rank] = weightOf(op, shareOf(op, scores[int(choices[rank])], peak), mass);
}

}  // namespace tokenstep
