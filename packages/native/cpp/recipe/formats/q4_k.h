#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | scale: f16 | minus offset: f16 | 12 bytes: 6-bit factors of both, for 8 groups | 128 bytes: codes |
//
// Of the factors, word 0 has the scale's for groups 0-3 and word 1 the offset's. Groups 4-7 have their high 2 bits on
// top of those, and their low 4 in the nibbles of word 2. Split, each factor has a byte, after the codes.
struct Q4_K {
  static constexpr const char* Name = "q4_k";
  static constexpr int Inputs = 256, Bytes = 144, Group = 32, MaxCode = 15, Zero = 0, Words = 36, Halves = 2;

  static TS_INLINE void splitFactors(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 4);
    halves[1] = negated(halves[1]);
    for (int kind = 0; kind < 2; kind++) {
      const uint32_t word = readWord(bytes + 4, kind);
      words[2 * kind] = word & 0x3f3f3f3f;
      words[2 * kind + 1] = (word >> 2 & 0x30303030) | readLayered<4, 4>(bytes + 12, kind);
    }
  }
  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    Packed<4>::fill(words, 64, [=](int quad) { return readLayered<4, 32>(bytes + 16, quad); });
    splitFactors(bytes, words + 32, halves);
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<4>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int group) { return block.half(0) * factor(block, 32, group); }
  static TS_INLINE auto offset(const auto& block, int group) { return block.half(1) * factor(block, 34, group); }
};

}  // namespace tokenstep
