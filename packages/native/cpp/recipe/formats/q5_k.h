#pragma once

#include "recipe/formats/q4_k.h"

namespace tokenstep {

// | 16 bytes: scale, offset and factors, as in Q4_K | 32 bytes: high bit | 128 bytes: low 4 bits |
struct Q5_K {
  static constexpr const char* Name = "q5_k";
  static constexpr int Inputs = 256, Bytes = 176, Group = 32, MaxCode = 31, Zero = 0, Words = 44, Halves = 2;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Packed<5>::fill(words, 64, [=](int quad) {
      return readLayered<4, 32>(bytes + 48, quad) | readLayered<1, 32>(bytes + 16, quad) << 4;
    });
    Q4_K::splitFactors(bytes, words + 40, halves);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<5>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int group) { return block.half(0) * factor(block, 40, group); }
  static TS_INLINE auto offset(const auto& block, int group) { return block.half(1) * factor(block, 42, group); }
};

}  // namespace tokenstep
