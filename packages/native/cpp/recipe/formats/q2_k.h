#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | 16 bytes: each group's factors, the scale's in the low nibble | 64 bytes: codes | scale: f16 | minus offset: f16 |
struct Q2_K {
  static constexpr const char* Name = "q2_k";
  static constexpr int Inputs = 256, Bytes = 84, Group = 16, MaxCode = 3, Zero = 0, Words = 20, Halves = 2;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Packed<2>::fill(words, 64, [=](int quad) { return readLayered<2, 32>(bytes + 16, quad); });
    std::memcpy(words + 16, bytes, 16);
    std::memcpy(halves, bytes + 80, 4);
    halves[1] = negated(halves[1]);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<2>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int group) {
    return block.half(0) * signedByte(block.word(16 + group / 4) & 0x0f0f0f0f, group % 4);
  }
  static TS_INLINE auto offset(const auto& block, int group) {
    return block.half(1) * signedByte(block.word(16 + group / 4) >> 4 & 0x0f0f0f0f, group % 4);
  }
};

}  // namespace tokenstep
