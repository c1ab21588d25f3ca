// For each channel: sum = fma(tap, input, sum) from the oldest row to its own, from zero; then the activation.
#pragma once

#include "kernels.h"
#include "kernels/loops.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void convolve(const Convolve& op, const float* taps, const float* const* inputs,
                                       std::span<float* const> outputs, int first, int end) {
  using F = typename V::F;
  for (; first < end; first += Lanes) {
    const Slice<F> slice{first, std::min(Lanes, end - first)};
    float lanes[MaxTaps][Lanes];
    for (int tap = 0; tap < op.tapCount; tap++) {
      for (int lane = 0; lane < Lanes; lane++)
        lanes[tap][lane] = lane < slice.count ? taps[size_t(first + lane) * op.tapCount + tap] : 0;
    }
    for (size_t row = 0; row < outputs.size(); row++) {
      F sum(0);
      for (int tap = 0; tap < op.tapCount; tap++) sum = fma(F::load(lanes[tap]), slice.load(inputs[row + tap]), sum);
      slice.put(outputs[row], activate(op.activation, sum));
    }
  }
}

}  // namespace tokenstep::cpu
