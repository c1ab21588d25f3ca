#pragma once

#include "recipe/formats/iq4_nl.h"
#include "recipe/formats/packed.h"

namespace tokenstep {

// | scale: f16 | 2 bytes: high 2 bits of each group's factor + 32 | 4 bytes: their low 4 bits | 8 times 16 bytes, as in
// IQ4_NL |
struct IQ4_XS {
  static constexpr const char* Name = "iq4_xs";
  static constexpr int Inputs = 256, Bytes = 136, Group = 32, MaxCode = 241, Zero = 128, Words = 34, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    Packed<4>::fill(words, 64, [=](int quad) { return readLayered<4, 16>(bytes + 8, quad); });
    for (int quad = 0; quad < 2; quad++) {
      const uint8_t* low = bytes + 4 + 2 * quad;
      words[32 + quad] =
          minus32(quadOf(0, low[0] & 15, low[0] >> 4, low[1] & 15, low[1] >> 4) | readSerial<2>(bytes + 2, quad) << 4);
    }
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return IQ4_NL::levels(Packed<4>::codes(block, quad)); }
  static TS_INLINE auto scale(const auto& block, int group) { return block.half(0) * factor(block, 32, group); }
};

}  // namespace tokenstep
