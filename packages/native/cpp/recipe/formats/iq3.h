#pragma once

#include "recipe/formats/codebook_layout.h"

namespace tokenstep {

// | scale: f16 | 64 bytes: low 8 bits of each index | 8 bytes: their ninth | 32 bytes: signs | 4 bytes: factors |
struct IQ3_S : CodebookLayout<4, 9, 32, true> {
  static constexpr const char* Name = "iq3_s";
  static constexpr int Bytes = 110, MaxCode = 30, Zero = 15;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    storeIndices(words, [=](int number) { return bytes[2 + number] | readField<1>(bytes + 66, number) << 8; });
    storeSigns(words, [=](int eight) { return bytes[74 + eight]; });
    storeFactors(words, [=](int group) { return readField<4>(bytes + 106, group); });
  }
  static TS_INLINE auto codes(const auto& block, int quad) {
    return lookUp(signedLevels(block, entryOf(IQ3_SCodebook, block, quad), quad), quadOf(Zero, 1, 3, 5, 7),
                  quadOf(Zero, 9, 11, 13, 15), quadOf(Zero, -1, -3, -5, -7), quadOf(Zero, -9, -11, -13, -15));
  }
  static TS_INLINE auto scale(const auto& block, int group) { return oddScale(block, group, 1); }
};

// | scale: f16 | 64 bytes: indices | a word for each group: 4 times 7 signs, and its factor |
struct IQ3_XXS : CodebookLayout<4, 8, 32, true> {
  static constexpr const char* Name = "iq3_xxs";
  static constexpr int Bytes = 98, MaxCode = 62, Zero = 31;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    storeIndices(words, [=](int number) { return bytes[2 + number]; });
    storeSigns(words, [=](int eight) { return withParity(readWord(bytes + 66, eight / 4) >> eight % 4 * 7); });
    storeFactors(words, [=](int group) { return readWord(bytes + 66, group) >> 28; });
  }
  static TS_INLINE auto codes(const auto& block, int quad) {
    return lookUp(signedLevels(block, entryOf(IQ3_XXSCodebook, block, quad), quad), quadOf(Zero, 2, 6, 10, 14),
                  quadOf(Zero, 18, 22, 26, 31), quadOf(Zero, -2, -6, -10, -14), quadOf(Zero, -18, -22, -26, -31));
  }
  static TS_INLINE auto scale(const auto& block, int group) { return oddScale(block, group, 0.5f); }
};

}  // namespace tokenstep
