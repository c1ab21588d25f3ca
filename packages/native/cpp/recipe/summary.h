// The summary memory. A period's inputs are summed in order, and the distance by the lanes of order.h.
//
//   memory   | m | the sum of this period's inputs | SummaryProgress |
//   journal  | the input | the trigger |
#pragma once

#include "operation_table.h"
#include "recipe/math.h"

namespace tokenstep {

// Floats, since a state holds nothing else.
struct SummaryProgress {
  float rows, isTriggered, hasChanged;

  // Counts a row, and says whether it ends a period.
  TS_INLINE bool count(const Summary& op, float trigger) {
    if (trigger != 0) isTriggered = 1;
    return (rows += 1) == float(op.period);
  }

  // At the end of a period, given the sum of |s - m|: the gate, or 0 if the memory stays as it is.
  TS_INLINE float finish(const Summary& op, float distance, int width) {
    const bool isGated = hasChanged != 0 && op.threshold > 0, writes = isTriggered != 0;
    *this = {0, 0, writes ? 1 : hasChanged};
    const float surprise = max(0, op.sharpness * (distance / float(width) - op.threshold));
    return !writes ? 0 : isGated ? surprise / (surprise + 1) : 1;
  }
};

TS_INLINE float summaryDistance(const Summary& op, float memory, float sum) {
  return magnitude(sum / float(op.period) - memory);
}

TS_INLINE float summaryUpdate(const Summary& op, float memory, float sum, float gate) {
  if (gate == 0) return memory;
  return (1 - gate) * memory + gate * (op.decay * memory + op.updateScale * (sum / float(op.period)));
}

}  // namespace tokenstep
