#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | scale: f16 | 4 bytes: the fifth bit of each input | 16 bytes: the low 4 bits, as in Q4_0 |
struct Q5_0 {
  static constexpr const char* Name = "q5_0";
  static constexpr int Inputs = 32, Bytes = 22, Group = 32, MaxCode = 31, Zero = 16, Words = 5, Halves = 1;

  static TS_INLINE void splitCodes(const uint8_t* bytes, uint32_t* words) {
    Packed<5>::fill(words, 8,
                    [=](int quad) { return readLayered<4, 16>(bytes + 4, quad) | readSerial<1>(bytes, quad) << 4; });
  }
  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    splitCodes(bytes + 2, words);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<5>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

}  // namespace tokenstep
