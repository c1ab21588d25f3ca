#pragma once

#include <algorithm>
#include <cmath>

#include "recipe/formats/block.h"

namespace tokenstep {

// | scale: f16 | 32 signed bytes |
struct Q8_0 {
  static constexpr const char* Name = "q8_0";
  static constexpr int Inputs = 32, Bytes = 34, Group = 32, MaxCode = 255, Zero = 128, Words = 8, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    std::memcpy(words, bytes + 2, 32);
    for (int word = 0; word < Words; word++) words[word] ^= 0x80808080;
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return block.word(quad); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }

  // Rounds halves away from zero, which gives the bytes that llama.cpp writes.
  static void encode(const float* values, uint8_t* bytes) {
    float largest = 0;
    for (int input = 0; input < Inputs; input++) largest = std::max(largest, std::abs(values[input]));
    const float step = largest / 127, perStep = step > 0x1p-126f ? 1 / step : 0;
    const Half stored = toHalf(step);
    std::memcpy(bytes, &stored, 2);
    for (int input = 0; input < Inputs; input++) {
      const float steps = values[input] * perStep;
      bytes[2 + input] = uint8_t(int(steps + std::copysign(0x1.fffffep-2f, steps)));
    }
  }
};

}  // namespace tokenstep
