// For each channel: sum = fma(tap, input, sum) from the oldest row to its own, from zero; then the bias, and
// the activation.
#pragma once

#include "kernels.h"
#include "kernels/loops.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void convolve(const Convolve& op, const float* taps, const float* bias,
                                       const float* const* inputs, std::span<float* const> outputs, int first,
                                       int end) {
  using F = typename V::F;
  // The taps are stored channel by channel, and a lane is a channel.
  alignas(CacheLine) float byTap[MaxTaps][ConvolvedChannels];
  const int tapCount = op.tapCount, count = end - first;
  for (int tap = 0; tap < tapCount; tap++) {
    const float* from = taps + size_t(first) * tapCount + tap;
    for (int channel = 0; channel < count; channel++) byTap[tap][channel] = from[channel * tapCount];
  }
  for (size_t row = 0; row < outputs.size(); row++) {
    forEachSlice<F>(count, [&](Slice<F> slice) {
      F sum(0);
      for (int tap = 0; tap < tapCount; tap++)
        sum = fma(slice.load(byTap[tap]), slice.load(inputs[row + tap * op.dilation] + first), sum);
      if (bias) sum = sum + slice.load(bias + first);
      slice.put(outputs[row] + first, activate(op.activation, sum));
    });
  }
}

}  // namespace tokenstep::cpu
