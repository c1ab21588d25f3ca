// A page holds the keys and values of PageTokens positions, as float16, for each head of each attention operation:
//
//   one head   | keys: [dimension / 8][position][8 dimensions] | values: [position / 8][dimension][8 positions] |
//
// A thread sums along the dimensions of one key, or along the positions of one dimension of the values. Either way it
// reads 16 bytes at a time, beside its neighbours'. Heads are padded with zeros to a multiple of 8 dimensions.
#pragma once

#include <vector>

#include "batch.h"
#include "recipe/half.h"
#include "system/memory.h"

namespace tokenstep::cuda {

// Where one operation's heads lie in every page, counted in Halves.
struct CachePlace {
  size_t first;
  int heads, size, paddedSize;

  TS_INLINE int headHalves() const { return 2 * paddedSize * PageTokens; }
  TS_INLINE size_t head(int index) const { return first + size_t(index) * headHalves(); }
  // Within a head.
  TS_INLINE int key(int slot, int dimension) const { return (dimension / 8 * PageTokens + slot) * 8 + dimension % 8; }
  TS_INLINE int value(int slot, int dimension) const {
    return paddedSize * PageTokens + (slot / 8 * paddedSize + dimension) * 8 + slot % 8;
  }
};

struct PageLayout {
  explicit PageLayout(const Plan& plan) {
    for (const CacheShape& cache : plan.caches) {
      places.push_back({bytes / sizeof(Half), cache.heads, cache.headSize, roundUp(cache.headSize, 8)});
      bytes = places.back().head(cache.heads) * sizeof(Half);
    }
  }

  std::vector<CachePlace> places;
  size_t bytes = 0;
};

}  // namespace tokenstep::cuda
