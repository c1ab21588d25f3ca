// An order among tokens or experts, as one integer that is higher for the better: NaN first, then the higher score,
// then the lower number.
#pragma once

#include "kernels/lanes.h"

namespace tokenstep::cuda {

// Every real rank lies strictly between 0 and AboveAll.
using Rank = unsigned long long;
constexpr Rank AboveAll = ~Rank(0);

TS_DEVICE Rank rankOf(float score, int number) {
  const uint32_t bits = toBits(score + 0.0f);  // makes the two zeros one
  const uint32_t order = score != score ? 0xfffffffe : bits >> 31 ? ~bits : bits | 0x80000000;
  return Rank(order) << 32 | ~uint32_t(number);
}

TS_DEVICE int numberOf(Rank rank) { return int(~uint32_t(rank)); }

TS_DEVICE Rank bestOfWarp(Rank rank) {
  return foldThreads<Warp>(rank, [](Rank a, Rank b) { return a > b ? a : b; });
}

// For a whole warp: the best that is below a rank, among scores `first` to `end`. It reads 256 at a time.
TS_DEVICE Rank bestBelow(Rank below, const float* scores, int first, int end) {
  Rank best = 0;
  for (; first < end; first += 8 * Warp) {
    TS_UNROLL for (int step = 0; step < 8; step++) {
      const int number = lesser(first + step * Warp + threadIdx.x % Warp, end - 1);
      const Rank rank = rankOf(scores[number], number);
      if (rank < below && rank > best) best = rank;
    }
  }
  return bestOfWarp(best);
}

}  // namespace tokenstep::cuda
