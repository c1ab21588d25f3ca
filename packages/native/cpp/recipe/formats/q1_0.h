#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | scale: f16 | 16 bytes: a bit for each input, 1 for plus the scale and 0 for minus |
struct Q1_0 {
  static constexpr const char* Name = "q1_0";
  static constexpr int Inputs = 128, Bytes = 18, Group = 32, MaxCode = 2, Zero = 1, Words = 4, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    Packed<1>::fill(words, 32, [=](int quad) { return readSerial<1>(bytes + 2, quad); });
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<1>::codes(block, quad) << 1; }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

}  // namespace tokenstep
