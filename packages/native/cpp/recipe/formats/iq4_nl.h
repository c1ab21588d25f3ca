#pragma once

#include "recipe/formats/q4_0.h"

namespace tokenstep {

// | scale: f16 | 16 bytes, as in Q4_0: each nibble chooses one of 16 levels |
struct IQ4_NL {
  static constexpr const char* Name = "iq4_nl";
  static constexpr int Inputs = 32, Bytes = 18, Group = 32, MaxCode = 241, Zero = 128, Words = 4, Halves = 1;

  static TS_INLINE auto levels(auto nibbles) {
    return lookUp(nibbles, quadOf(Zero, -127, -104, -83, -65), quadOf(Zero, -49, -35, -22, -10),
                  quadOf(Zero, 1, 13, 25, 38), quadOf(Zero, 53, 69, 89, 113));
  }
  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Q4_0::split(bytes, words, halves);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return levels(Q4_0::codes(block, quad)); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

}  // namespace tokenstep
