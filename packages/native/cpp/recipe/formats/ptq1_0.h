#pragma once

#include "recipe/formats/block.h"

namespace tokenstep {

// | 16 bytes of five ternary digits | 8 bytes of five | 2 bytes of four | scale: f16 |, each run as in TQ1_0.
//
// A quad of the last run has two digits of each byte, so its word has those bytes twice, the second time one digit on.
struct PTQ1_0 {
  static constexpr const char* Name = "ptq1_0";
  static constexpr int Inputs = 128, Bytes = 28, Group = 32, MaxCode = 2, Zero = 1, Words = 7, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(words, bytes, 24);
    words[6] = quadOf(0, bytes[24], bytes[25], bytes[24] * 3 & 0xff, bytes[25] * 3 & 0xff);
    std::memcpy(halves, bytes + 26, 2);
  }
  static TS_INLINE auto codes(const auto& block, int quad) {
    const int word = quad < 20 ? quad % 4 : quad < 30 ? 4 + quad % 2 : 6;
    const int digit = quad < 20 ? quad / 4 : quad < 30 ? quad / 2 - 10 : 2 * (quad - 30);
    return leadingDigits(block.word(word), powerOfThree(digit));
  }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

}  // namespace tokenstep
