// The two ways in which kernels cover a length that is not a whole number of tiles or vectors.
#pragma once

#include <algorithm>
#include <cstring>

#include "recipe/inline.h"
#include "recipe/order.h"

namespace tokenstep::cpu {

// Covers `first` to `end` with calls of `tile.operator()<Size>(start)`: as many of the largest size as fit, then one
// smaller.
template <int Size>
TS_INLINE void forEachTile(int first, int end, const auto& tile) {
  for (; end - first >= Size; first += Size) tile.template operator()<Size>(first);
  if constexpr (Size > 1) forEachTile<Size - 1>(first, end, tile);
}

// The lanes of one vector of a row. Only the row's last may be short.
template <class F>
struct Slice {
  int first, count;

  TS_INLINE F load(const float* row, float fill = 0) const {
    if (count == Lanes) return F::load(row + first);
    float padded[Lanes];
    for (int lane = 0; lane < Lanes; lane++) padded[lane] = lane < count ? row[first + lane] : fill;
    return F::load(padded);
  }

  TS_INLINE void put(float* row, F value) const {
    if (count == Lanes) return store(row + first, value);
    float padded[Lanes];
    store(padded, value);
    std::memcpy(row + first, padded, count * sizeof(float));
  }
};

template <class F>
TS_INLINE void forEachSlice(int length, const auto& body) {
  for (int first = 0; first < length; first += Lanes) body(Slice<F>{first, std::min(Lanes, length - first)});
}

}  // namespace tokenstep::cpu
