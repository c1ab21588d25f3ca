#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | 128 bytes: low 4 bits | 64 bytes: high 2 bits | 16 signed bytes: a factor for each group | scale: f16 |
struct Q6_K {
  static constexpr const char* Name = "q6_k";
  static constexpr int Inputs = 256, Bytes = 210, Group = 16, MaxCode = 63, Zero = 32, Words = 52, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Packed<6>::fill(words, 64, [=](int quad) {
      return readLayered<4, 64>(bytes, quad) | readLayered<2, 32>(bytes + 128, quad) << 4;
    });
    std::memcpy(words + 48, bytes + 192, 16);
    std::memcpy(halves, bytes + 208, 2);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<6>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int group) { return block.half(0) * factor(block, 48, group); }
};

}  // namespace tokenstep
