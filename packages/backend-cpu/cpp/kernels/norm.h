#pragma once

#include <cmath>

#include "kernels/loops.h"
#include "plan.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void norm(const Norm& op, const float* input, int size, const float* weight, const float* bias,
                                   float* output) {
  using F = typename V::F;
  float mean = 0;
  if (op.subtractMean) {
    F sum(0);
    forEachSlice<F>(size, [&](Slice<F> slice) { sum = sum + slice.load(input); });
    mean = sumLanes(sum) / float(size);
  }
  F squares(0);
  forEachSlice<F>(size, [&](Slice<F> slice) {
    const F centred = slice.load(input, mean) - F(mean);
    squares = fma(centred, centred, squares);
  });
  const F factor(1 / std::sqrt(sumLanes(squares) / float(size) + op.epsilon));
  forEachSlice<F>(size, [&](Slice<F> slice) {
    const F scaled = (slice.load(input) - F(mean)) * factor * slice.load(weight);
    slice.put(output, bias ? scaled + slice.load(bias) : scaled);
  });
}

}  // namespace tokenstep::cpu
