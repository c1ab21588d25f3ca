// A guess at what @tokenstep/sampler will draw. The noise is that of its noise.ts. The rest is in float32, and so may
// differ from the sampler's at a near tie, which only ends a chunk early.
#pragma once

#include <cmath>

#include "device_batch.h"
#include "kernels/ranks.h"

namespace tokenstep::cuda {

class Noise {
 public:
  // For the token that follows a history of `length` tokens.
  TS_DEVICE Noise(const Draw& draw, int length) {
    absorb(uint32_t(draw.seed)), absorb(uint32_t(draw.seed >> 32)), absorb(uint32_t(draw.completion)), absorb(length);
    _Pragma("unroll 8") for (int position = greater(0, length - Draw::HistoryTokens); position < length; position++) {
      absorb(draw.history[unsigned(position) % Draw::HistoryTokens]);
    }
  }

  TS_DEVICE float gumbel(uint32_t token) const {
    uint32_t bits = (token ^ low_) * 0x9e3779b1;
    bits = ((bits ^ bits >> 15) + high_) * 0x85ebca6b;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return -logf(-log1pf((float(bits) + 0.5f) * -0x1p-32f));
  }

 private:
  static TS_DEVICE uint32_t scramble(uint32_t bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6b;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return bits ^ bits >> 16;
  }

  TS_DEVICE void absorb(uint32_t word) {
    low_ ^= word;
    high_ ^= scramble(low_ + 0x1e3779b9);
    low_ ^= scramble(high_ + 0x3c6ef372);
    high_ ^= scramble(low_ + 0x5aa66d2b);
  }

  uint32_t low_ = 0x243f6a88, high_ = 0x13198a2e;
};

// The sum of the values of this lane and those before it.
TS_DEVICE float sumUpToLane(float value) {
  const int lane = threadIdx.x % Warp;
  TS_UNROLL for (int distance = 1; distance < Warp; distance *= 2) {
    const float earlier = __shfl_sync(0xffffffff, value, greater(0, lane - distance));
    if (lane >= distance) value += earlier;
  }
  return value;
}

// For a whole warp. `best` has `draw.topK` candidates, best first.
TS_DEVICE int32_t guessDraw(const Draw& draw, const Noise& noise, const Candidate* best) {
  const int lane = threadIdx.x % Warp;
  const auto logWeight = [&](int place) {
    return place < draw.topK ? (best[place].logit - best[0].logit) / draw.temperature : -INFINITY;
  };
  float total = 0, before = 0;
  for (int place = lane; place < draw.topK; place += Warp) total += expf(logWeight(place));
  total = foldThreads<Warp>(total, [](float a, float b) { return a + b; });

  Rank winner = rankOf(-INFINITY, 0);
  for (int first = 0; first < draw.topK; first += Warp) {
    const int place = first + lane;
    const float weight = expf(logWeight(place)), upToHere = before + sumUpToLane(weight);
    before = __shfl_sync(0xffffffff, upToHere, Warp - 1);
    const bool isInNucleus = draw.topP == 1 || upToHere - weight < draw.topP * total;
    if (place >= draw.topK || !isInNucleus || weight < draw.minP) continue;
    const Rank rank = rankOf(logWeight(place) + noise.gumbel(best[place].token), place);
    if (rank > winner) winner = rank;
  }
  return best[numberOf(bestOfWarp(winner))].token;
}

}  // namespace tokenstep::cuda
