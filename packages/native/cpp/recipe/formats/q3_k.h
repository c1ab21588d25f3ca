#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | 32 bytes: high bit | 64 bytes: low 2 bits | 8 bytes: low 4 bits of each group's factor + 32 | 4 bytes: their high 2
// bits | scale: f16 |
//
// Split: 16 words of low bits, 8 of high bits, and a signed byte for each factor.
struct Q3_K {
  static constexpr const char* Name = "q3_k";
  static constexpr int Inputs = 256, Bytes = 110, Group = 16, MaxCode = 7, Zero = 4, Words = 28, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Packed<2>::fill(words, 64, [=](int quad) { return readLayered<2, 32>(bytes + 32, quad); });
    Packed<1>::fill(words + 16, 64, [=](int quad) { return readLayered<1, 32>(bytes, quad); });
    for (int quad = 0; quad < 4; quad++)
      words[24 + quad] = minus32(readLayered<4, 8>(bytes + 96, quad) | readLayered<2, 4>(bytes + 104, quad) << 4);
    std::memcpy(halves, bytes + 108, 2);
  }
  static TS_INLINE auto codes(const auto& block, int quad) {
    return Packed<2>::codes(block, quad) | Packed<1>::codes(block, 128 + quad) << 2;
  }
  static TS_INLINE auto scale(const auto& block, int group) { return block.half(0) * factor(block, 24, group); }
};

}  // namespace tokenstep
