#pragma once

#include "recipe/formats/codebook_layout.h"

namespace tokenstep {

template <int IndexBits, int GroupInputs>
struct Iq2Layout : CodebookLayout<8, IndexBits, GroupInputs, true> {
  static constexpr int MaxCode = 86, Zero = 43;

  static TS_INLINE auto codes(const auto& block, int quad, auto entry) {
    return lookUp(Iq2Layout::signedLevels(block, entry, quad), quadOf(Zero, 8, 25, 43, 0), 0,
                  quadOf(Zero, -8, -25, -43, 0), 0);
  }
  static TS_INLINE auto scale(const auto& block, int group) { return Iq2Layout::oddScale(block, group, 0.125f); }
};

// | scale: f16 | 32 bytes: low 8 bits of each index | 32 bytes: signs | 8 bytes: their high 2 | 8 bytes: factors |
struct IQ2_S : Iq2Layout<10, 16> {
  static constexpr const char* Name = "iq2_s";
  static constexpr int Bytes = 82;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    storeIndices(words, [=](int number) { return bytes[2 + number] | readField<2>(bytes + 66, number) << 8; });
    storeSigns(words, [=](int eight) { return bytes[34 + eight]; });
    storeFactors(words, [=](int group) { return readField<4>(bytes + 74, group); });
  }
  static TS_INLINE auto entry(const auto& block, int quad) { return entryOf(IQ2_SCodebook, block, quad); }
};

// | scale: f16 | 32 times 16 bits: an index of 9, and 7 signs | 8 bytes: factors |
struct IQ2_XS : Iq2Layout<9, 16> {
  static constexpr const char* Name = "iq2_xs";
  static constexpr int Bytes = 74;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    storeIndices(words, [=](int number) { return readField<16>(bytes + 2, number) & 0x1ff; });
    storeSigns(words, [=](int eight) { return withParity(readField<16>(bytes + 2, eight) >> 9); });
    storeFactors(words, [=](int group) { return readField<4>(bytes + 66, group); });
  }
  static TS_INLINE auto entry(const auto& block, int quad) { return entryOf(IQ2_XSCodebook, block, quad); }
};

// | scale: f16 | for each group: 4 bytes of indices, and a word of 4 times 7 signs and its factor |
struct IQ2_XXS : Iq2Layout<8, 32> {
  static constexpr const char* Name = "iq2_xxs";
  static constexpr int Bytes = 66;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    storeIndices(words, [=](int number) { return bytes[2 + number / 4 * 8 + number % 4]; });
    storeSigns(words, [=](int eight) { return withParity(readWord(bytes + 6, eight / 4 * 2) >> eight % 4 * 7); });
    storeFactors(words, [=](int group) { return readWord(bytes + 6, 2 * group) >> 28; });
  }
  static TS_INLINE auto entry(const auto& block, int quad) { return entryOf(IQ2_XXSCodebook, block, quad); }
};

}  // namespace tokenstep
