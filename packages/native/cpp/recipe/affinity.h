// The affinity of a head: its dot product is a sum of plain products, by the lanes of order.h.
#pragma once

#include "recipe/math.h"

namespace tokenstep {

TS_INLINE float affinityOf(float dot, int headSize) {
  const float scaled = dot / ::sqrtf(float(headSize)), root = ::sqrtf(max(1e-6f, magnitude(scaled)));
  return sigmoid(scaled > 0 ? root : scaled < 0 ? -root : scaled);
}

}  // namespace tokenstep
