#pragma once

#include <algorithm>
#include <cmath>

#include "recipe/formats/block.h"

namespace tokenstep {

// | scale: f16 | 16 bytes: inputs 0-15 in the low nibbles, 16-31 in the high |
struct Q4_0 {
  static constexpr const char* Name = "q4_0";
  static constexpr int Inputs = 32, Bytes = 18, Group = 32, MaxCode = 15, Zero = 8, Words = 4, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    std::memcpy(words, bytes + 2, 16);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return block.word(quad % 4) >> quad / 4 * 4 & 0x0f0f0f0f; }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }

  // The value furthest from zero gets code 0, which gives the bytes that llama.cpp writes.
  static void encode(const float* values, uint8_t* bytes) {
    float furthest = 0;
    for (int input = 0; input < Inputs; input++) {
      if (std::abs(values[input]) > std::abs(furthest)) furthest = values[input];
    }
    const float step = furthest / -Zero, perStep = std::abs(step) > 0x1p-126f ? 1 / step : 0;
    const Half stored = toHalf(step);
    std::memcpy(bytes, &stored, 2);
    const auto code = [&](int input) { return std::min(MaxCode, int(values[input] * perStep + 8.5f)); };
    for (int input = 0; input < 16; input++) bytes[2 + input] = uint8_t(code(input) | code(input + 16) << 4);
  }
};

}  // namespace tokenstep
