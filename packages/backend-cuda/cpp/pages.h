// A page holds the keys and values of PageTokens positions, as float16, for each head of each cache in its group:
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

// Where one cache's heads lie in every page of its group, counted in Halves.
struct CachePlace {
  size_t first;
  int heads, size, paddedSize;  // of the keys
  int valueSize, paddedValueSize;
  int group, groups;

  // A sequence's table of pages is [page][group].
  TS_INLINE Half* page(Half* const* table, int position) const { return table[position / PageTokens * groups + group]; }
  TS_INLINE int headHalves() const { return (paddedSize + paddedValueSize) * PageTokens; }
  TS_INLINE size_t head(int index) const { return first + size_t(index) * headHalves(); }
  // Within a head.
  TS_INLINE int key(int slot, int dimension) const { return (dimension / 8 * PageTokens + slot) * 8 + dimension % 8; }
  TS_INLINE int value(int slot, int dimension) const {
    return paddedSize * PageTokens + (slot / 8 * paddedValueSize + dimension) * 8 + slot % 8;
  }
};

// The layout of one page group.
struct PageLayout {
  PageLayout(const Plan& plan, int group) {
    const int groups = int(plan.pageGroups.size());
    for (const auto [heads, headSize, valueSize] : plan.pageGroups[group].caches) {
      places.push_back({bytes / sizeof(Half), heads, headSize, roundUp(headSize, 8), valueSize, roundUp(valueSize, 8),
                        group, groups});
      bytes = places.back().head(heads) * sizeof(Half);
    }
  }

  std::vector<CachePlace> places;
  size_t bytes = 0;
};

}  // namespace tokenstep::cuda
