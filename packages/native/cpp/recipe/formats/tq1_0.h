#pragma once

#include "recipe/formats/block.h"

namespace tokenstep {

// | 32 bytes of five ternary digits | 16 bytes of five | 4 bytes of four | scale: f16 |
//
// In each of the three runs, the inputs are digit 0 of every byte, then digit 1 of every byte, and so on.
struct TQ1_0 {
  static constexpr const char* Name = "tq1_0";
  static constexpr int Inputs = 256, Bytes = 54, Group = 32, MaxCode = 2, Zero = 1, Words = 13, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(words, bytes, 52);
    std::memcpy(halves, bytes + 52, 2);
  }
  static TS_INLINE auto codes(const auto& block, int quad) {
    const int word = quad < 40 ? quad % 8 : quad < 60 ? 8 + quad % 4 : 12;
    const int digit = quad < 40 ? quad / 8 : quad < 60 ? quad / 4 - 10 : quad - 60;
    return leadingDigits(block.word(word), powerOfThree(digit));
  }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

}  // namespace tokenstep
