#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | 64 bytes: 2-bit codes | scale: f16 |
struct TQ2_0 {
  static constexpr const char* Name = "tq2_0";
  static constexpr int Inputs = 256, Bytes = 66, Group = 32, MaxCode = 3, Zero = 1, Words = 16, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Packed<2>::fill(words, 64, [=](int quad) { return readLayered<2, 32>(bytes, quad); });
    std::memcpy(halves, bytes + 64, 2);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<2>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

}  // namespace tokenstep
