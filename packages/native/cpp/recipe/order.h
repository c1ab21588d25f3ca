// The constants that fix the order of every float sum. Changing one changes the last bits of the logits.
#pragma once

#include "recipe/inline.h"

namespace tokenstep {

// A reduction puts element i in lane i % Lanes, and then adds the upper half of the lanes to the lower until one is
// left.
constexpr int Lanes = 16;

// That reduction on one thread. `add(index, sum)` gives a lane's sum with one more element in it.
TS_INLINE float sumByLanes(int count, const auto& add) {
  float lanes[Lanes] = {};
  for (int first = 0; first < count; first += Lanes) {
    TS_UNROLL for (int lane = 0; lane < Lanes; lane++) {
      if (first + lane < count) lanes[lane] = add(first + lane, lanes[lane]);
    }
  }
  TS_UNROLL for (int half = Lanes / 2; half > 0; half /= 2) {
    TS_UNROLL for (int lane = 0; lane < Lanes / 2; lane++) {
      if (lane < half) lanes[lane] += lanes[lane + half];
    }
  }
  return lanes[0];
}

// A sum along a matrix row is cut into pieces of this many inputs. Each is summed from zero, and they are added in
// order.
constexpr int PieceInputs = 256;

// Attention is cut at multiples of this position. Each span has a softmax of its own, and they are merged in order.
constexpr int SpanTokens = 128;

// Activations that meet quantised weights are rounded to 8 bits, with a scale for this many.
constexpr int ActivationBlock = 32;

}  // namespace tokenstep
