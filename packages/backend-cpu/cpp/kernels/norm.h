#pragma once

#include <cmath>

#include "kernels/loops.h"
#include "plan.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void norm(const Norm& op, const float* input, const float* weight, const float* bias,
                                   float* output) {
  using F = typename V::F;
  const int size = op.size;
  float mean = 0;
  if (op.kind == Norm::Kind::Layer) {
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
    F value = (slice.load(input) - F(mean)) * factor;
    if (weight) value = value * slice.load(weight);
    if (bias) value = value + slice.load(bias);
    slice.put(output, op.add ? slice.load(output) + value : value);
  });
}

}  // namespace tokenstep::cpu
