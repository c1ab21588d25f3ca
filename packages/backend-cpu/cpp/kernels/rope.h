#pragma once

#include "kernels/loops.h"
#include "plan.h"

namespace tokenstep::cpu {

// Pair i of each head is inputs i and i + pairs, or 2i and 2i + 1 when they are adjacent.
template <class V>
__attribute__((flatten)) void rope(const Rope& op, const float* rotations, int pairs, float* row, int width) {
  using F = typename V::F;
  for (float* head = row; head < row + width; head += op.headSize) {
    forEachSlice<F>(pairs, [&](Slice<F> slice) {
      const F cos = slice.load(rotations) * F(op.scale), sin = slice.load(rotations + pairs) * F(op.scale);
      const auto rotate = [&](Slice<F> part, float* firsts, float* seconds) {
        const F x = part.load(firsts), y = part.load(seconds);
        part.put(firsts, x * cos - y * sin);
        part.put(seconds, x * sin + y * cos);
      };
      if (op.pairs == Rope::Pairs::Halves) return rotate(slice, head, head + pairs);
      float firsts[Lanes], seconds[Lanes], *mixed = head + 2 * slice.first;
      for (int lane = 0; lane < slice.count; lane++)
        firsts[lane] = mixed[2 * lane], seconds[lane] = mixed[2 * lane + 1];
      rotate({0, slice.count}, firsts, seconds);
      for (int lane = 0; lane < slice.count; lane++)
        mixed[2 * lane] = firsts[lane], mixed[2 * lane + 1] = seconds[lane];
    });
  }
}

}  // namespace tokenstep::cpu
