// With `add`, the result is added to the output last.
//
//   gate       activation(gate) * input
//   scale      softCap(input * factor * weight), where a weight for the whole row joins the factor first
//   mix        sum = fma(weight[j], segment[j], sum) for each j in order, from zero
//   hadamard   (a, b) = (a + b, a - b) for elements 1 apart, then 2, 4...; then times 1 / sqrt(size). The signs
//   multiply
//              first or last.
#pragma once

#include <cmath>

#include "kernels.h"
#include "kernels/loops.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void gate(const Gate& op, const float* input, const float* gate, bool isShared, int width,
                                   float* output) {
  using F = typename V::F;
  forEachSlice<F>(width, [&](Slice<F> slice) {
    const F value = gated(op.activation, op.limit, isShared ? F(gate[0]) : slice.load(gate), slice.load(input));
    slice.put(output, op.add ? slice.load(output) + value : value);
  });
}

template <class V>
__attribute__((flatten)) void scale(const Scale& op, const float* input, float factor, const float* weights, int width,
                                    float* output) {
  using F = typename V::F;
  forEachSlice<F>(width, [&](Slice<F> slice) {
    F value = slice.load(input) * F(factor);
    if (weights) value = value * slice.load(weights);
    value = softCap(value, op.cap);
    slice.put(output, op.add ? slice.load(output) + value : value);
  });
}

template <class V>
__attribute__((flatten)) void mix(const Mix& op, const float* input, std::span<const float> weights, int width,
                                  float* output) {
  using F = typename V::F;
  forEachSlice<F>(width, [&](Slice<F> slice) {
    F sum(0);
    for (size_t j = 0; j < weights.size(); j++) sum = fma(F(weights[j]), slice.load(input + j * width), sum);
    slice.put(output, op.add ? slice.load(output) + sum : sum);
  });
}

// Plain loops, which the compiler vectorises for each instruction set.
template <class V>
__attribute__((flatten)) void hadamard(const Hadamard& op, const float* input, const float* signs, float* output) {
  const int size = op.size;
  const auto butterflies = [&](int apart) {
    for (float* run = output; run + apart < output + size; run += 2 * apart) {
      for (int index = 0; index < apart; index++) {
        const float a = run[index], b = run[index + apart];
        run[index] = a + b, run[index + apart] = a - b;
      }
    }
  };
  const bool signsAfter = op.signed_ == Hadamard::Signed::After;
  for (int index = 0; index < size; index++) output[index] = signsAfter ? input[index] : input[index] * signs[index];
  TS_UNROLL for (int apart = 1; apart < Lanes; apart *= 2) butterflies(apart);
  for (int apart = Lanes; apart < size; apart *= 2) butterflies(apart);
  const float factor = 1 / std::sqrt(float(size));
  for (int index = 0; index < size; index++)
    output[index] = signsAfter ? output[index] * factor * signs[index] : output[index] * factor;
}

}  // namespace tokenstep::cpu
