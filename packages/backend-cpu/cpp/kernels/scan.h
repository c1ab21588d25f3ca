// The passes over a row of logits that its reductions need. Core's reduce.ts defines them.
#pragma once

#include <cmath>

#include "batch.h"
#include "kernels/loops.h"
#include "recipe/math.h"

namespace tokenstep::cpu {

template <class V>
int findAbove(const float* logits, int first, int count, float bar) {
  while (first + Lanes <= count && allAtMost(V::F::load(logits + first), bar)) first += Lanes;
  while (first < count && logits[first] <= bar) first++;
  return first;
}

template <class V>
__attribute__((flatten)) void sumMass(const float* logits, int count, RowScan& scan) {
  using F = typename V::F;
  const F best(scan.topK[0].logit);
  for (int first = 0; first < count; first += PieceInputs) {
    F mass(0), moment(0);
    forEachSlice<F>(std::min(PieceInputs, count - first), [&](Slice<F> slice) {
      const F distance = slice.load(logits + first, -INFINITY) - best, weight = exp(distance);
      mass = mass + weight;
      moment = moment + weight * max(F(ExpFloor), distance);
    });
    scan.mass += sumLanes(mass);
    scan.moment += sumLanes(moment);
  }
}

}  // namespace tokenstep::cpu
