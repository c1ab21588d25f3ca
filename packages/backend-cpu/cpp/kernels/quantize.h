// Activations for quantised weights: each block of a row is scaled so that its largest is 127, and rounded.
#pragma once

#include <bit>

#include "recipe/formats/block.h"
#include "recipe/math.h"
#include "recipe/order.h"

namespace tokenstep::cpu {

// The inputs that meet one group of weights.
template <class Format>
struct InputGroup {
  int8_t values[Format::Group];
  float scale;
  int32_t prepared;  // for the instruction set's Dot
  float total;       // scale * sum(values), for formats with an offset
};

template <class V, class Format>
size_t quantizedBytes(int columns) {
  return columns / Format::Group * sizeof(InputGroup<Format>);
}

template <class V, class Format>
void quantize(const float* row, int columns, void* quantized) {
  using F = typename V::F;
  static_assert(ActivationBlock == 2 * Lanes && ActivationBlock % Format::Group == 0 &&
                Format::Inputs % ActivationBlock == 0);
  auto* group = static_cast<InputGroup<Format>*>(quantized);
  for (int first = 0; first < columns; first += ActivationBlock) {
    const F low = F::load(row + first), high = F::load(row + first + Lanes);
    // Compared as integers, a NaN is the largest, and reaches the output through the scale.
    const float largest = std::bit_cast<float>(maxLanes(toBits(low) & 0x7fffffff, toBits(high) & 0x7fffffff));
    const F factor(largest > 0x1p-100f ? 127 / largest : 0);
    int8_t values[ActivationBlock];
    storeLowBytes(values, toBits(low * factor + F(Rounder)));
    storeLowBytes(values + Lanes, toBits(high * factor + F(Rounder)));

    for (int start = 0; start < ActivationBlock; start += Format::Group, group++) {
      std::memcpy(group->values, values + start, Format::Group);
      group->scale = largest / 127;
      group->prepared = V::template DotOf<Format>::prepare(values + start);
      if constexpr (HasOffset<Format>) {
        int sum = 0;
        for (int8_t value : group->values) sum += value;
        group->total = group->scale * float(sum);
      }
    }
  }
}

}  // namespace tokenstep::cpu
