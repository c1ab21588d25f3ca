#pragma once

#include "recipe/formats/q4_0.h"

namespace tokenstep {

// | scale: f16 | offset: f16 | 16 bytes, as in Q4_0 |
struct Q4_1 {
  static constexpr const char* Name = "q4_1";
  static constexpr int Inputs = 32, Bytes = 20, Group = 32, MaxCode = 15, Zero = 0, Words = 4, Halves = 2;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 4);
    std::memcpy(words, bytes + 4, 16);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Q4_0::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
  static TS_INLINE auto offset(const auto& block, int) { return block.half(1); }
};

}  // namespace tokenstep
