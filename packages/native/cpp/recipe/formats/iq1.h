#pragma once

#include "recipe/formats/codebook_layout.h"

namespace tokenstep {

// A weight is -1, 0 or 1, plus or minus an eighth. A file's index has 11 bits, and here a twelfth is set for minus. The
// codes count eighths.
template <int GroupInputs>
struct Iq1Layout : CodebookLayout<8, 12, GroupInputs, false> {
  static constexpr int MaxCode = 18, Zero = 9;

  static TS_INLINE auto entry(const auto& block, int quad) { return Iq1Layout::entryOf(IQ1Codebook, block, quad); }
  static TS_INLINE auto codes(const auto&, int quad, auto entry) {
    return (quad & 1 ? entry >> 3 : entry << 1) & 0x1e1e1e1e;
  }
  static TS_INLINE auto scale(const auto& block, int group) { return Iq1Layout::oddScale(block, group, 0.125f); }
};

// | scale: f16 | 32 bytes: low 8 bits of each index | 16 bits for each group: 4 times the high 3, its factor, minus |
struct IQ1_S : Iq1Layout<32> {
  static constexpr const char* Name = "iq1_s";
  static constexpr int Bytes = 50;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    storeIndices(words, [=](int number) {
      const uint32_t ofGroup = readField<16>(bytes + 34, number / 4);
      return bytes[2 + number] | (ofGroup >> number % 4 * 3 & 7) << 8 | ofGroup >> 15 << 11;
    });
    storeFactors(words, [=](int group) { return readField<16>(bytes + 34, group) >> 12 & 7; });
  }
};

// | 32 bytes: low 8 bits of each index | 16 bytes: their high 3, and minus | 4 times 16 bits: 4 factors of 3 bits, and
// a nibble of the f16 scale |
struct IQ1_M : Iq1Layout<16> {
  static constexpr const char* Name = "iq1_m";
  static constexpr int Bytes = 56;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    uint32_t scale = 0;
    for (int part = 0; part < 4; part++) scale |= readField<16>(bytes + 48, part) >> 12 << 4 * part;
    halves[0] = Half(scale);
    storeIndices(words, [=](int number) { return bytes[number] | readField<4>(bytes + 32, number) << 8; });
    storeFactors(words, [=](int group) { return readField<16>(bytes + 48, group / 4) >> group % 4 * 3 & 7; });
  }
};

}  // namespace tokenstep
