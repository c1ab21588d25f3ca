#pragma once

#include "recipe/formats/q5_0.h"

namespace tokenstep {

// | scale: f16 | offset: f16 | 20 bytes, as in Q5_0 |
struct Q5_1 {
  static constexpr const char* Name = "q5_1";
  static constexpr int Inputs = 32, Bytes = 24, Group = 32, MaxCode = 31, Zero = 0, Words = 5, Halves = 2;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 4);
    Q5_0::splitCodes(bytes + 4, words);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<5>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
  static TS_INLINE auto offset(const auto& block, int) { return block.half(1); }
};

}  // namespace tokenstep
