#pragma once

#include "recipe/formats/q4_0.h"

namespace tokenstep {

// | 1 byte: the scale is 2^(byte - 128) | 16 bytes, as in Q4_0: each nibble is a 4-bit float, here doubled |
//
// No float16 has the scale's range. But as a float32 it has only bits 21 to 30, which travel as a float16's mantissa.
struct MXFP4 {
  static constexpr const char* Name = "mxfp4";
  static constexpr int Inputs = 32, Bytes = 17, Group = 32, MaxCode = 24, Zero = 12, Words = 4, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    halves[0] = Half(0x3c00 | (bytes[0] < 2 ? 1 << bytes[0] : (bytes[0] - 1) << 2));
    std::memcpy(words, bytes + 1, 16);
  }
  static TS_INLINE auto levels(auto nibbles) {
    return lookUp(nibbles, quadOf(Zero, 0, 1, 2, 3), quadOf(Zero, 4, 6, 8, 12), quadOf(Zero, 0, -1, -2, -3),
                  quadOf(Zero, -4, -6, -8, -12));
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return levels(Q4_0::codes(block, quad)); }
  static TS_INLINE auto scale(const auto& block, int) { return fromBits(toBits(block.half(0)) << 8 & 0x7fe00000); }
};

}  // namespace tokenstep
