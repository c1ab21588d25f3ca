// The recipe is that of recipe/indexer.h.
#pragma once

#include "kernels.h"
#include "kernels/loops.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) float scoreBlock(std::span<const float> query, const Half* key, int headSize) {
  using F = typename V::F;
  float score = 0;
  for (size_t head = 0; head < query.size(); head += headSize) {
    F sum(0);
    forEachSlice<F>(headSize,
                    [&](Slice<F> slice) { sum = fma(slice.load(&query[head]), F::load(key + slice.first), sum); });
    score += tokenstep::max(0.f, sumLanes(sum));
  }
  return score;
}

}  // namespace tokenstep::cpu
