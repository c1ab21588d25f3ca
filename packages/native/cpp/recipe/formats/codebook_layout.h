// What the IQ1, IQ2 and IQ3 formats share. A block has an index into a codebook for each 4 or 8 weights, and a 4-bit
// factor for each group. An entry of a codebook is a word, with a level for each of those weights:
//
//   byte j   | level of weight 4 + j | level of weight j |
//
// Indices of 8 bits are the quickest to look up. So a codebook of 512 entries has two in each word, and the ninth bit
// says whether to shift the second into place.
//
// Split, a block is as large as in its file, give or take a parity bit that becomes a sign:
//
//   | the indices, from the lowest bit up | any ninth bits | a nibble for each factor | a sign bit for each weight |
#pragma once

#include "recipe/formats/codebooks.h"
#include "recipe/formats/packed.h"

namespace tokenstep {

template <int EntryInputs, int IndexBits, int GroupInputs, bool HasSigns>
struct CodebookLayout {
  static constexpr bool HasCodebook = true;
  static constexpr int Inputs = 256, Group = GroupInputs, Halves = 1, EntryQuads = EntryInputs / 4;
  static constexpr int Indices = Inputs / EntryInputs, FactorStart = Indices * IndexBits / 32;
  static constexpr int LookedUpBits = IndexBits == 9 ? 8 : IndexBits, NinthStart = Indices * LookedUpBits / 32;
  static constexpr int SignStart = FactorStart + Inputs / Group / 8, Words = SignStart + (HasSigns ? Inputs / 32 : 0);

  static TS_INLINE void storeIndices(uint32_t* words, const auto& indexOf) {
    for (int word = 0; word < FactorStart; word++) words[word] = 0;
    for (int number = 0; number < Indices; number++) {
      const uint32_t index = indexOf(number), low = index & ((1 << LookedUpBits) - 1);
      const int word = number * LookedUpBits / 32, shift = number * LookedUpBits % 32;
      words[word] |= low << shift;
      if (shift + LookedUpBits > 32) words[word + 1] |= low >> (32 - shift);
      if constexpr (IndexBits == 9) words[NinthStart + number / 32] |= index >> 8 << number % 32;
    }
  }

  static TS_INLINE void storeFactors(uint32_t* words, const auto& factorOf) {
    Packed<4>::fill(words + FactorStart, Inputs / Group / 4, [&](int quad) {
      return quadOf(0, factorOf(4 * quad), factorOf(4 * quad + 1), factorOf(4 * quad + 2), factorOf(4 * quad + 3));
    });
  }

  // `signsOf` gives those of 8 weights, from the lowest bit up.
  static TS_INLINE void storeSigns(uint32_t* words, const auto& signsOf) {
    Packed<1>::fill(words + SignStart, Inputs / 4, [&](int quad) {
      const uint8_t signs = uint8_t(signsOf(quad / 2));
      return readSerial<1>(&signs, quad % 2);
    });
  }

  static TS_INLINE auto entryOf(const uint32_t* codebook, const auto& block, int quad) {
    const int number = quad >> (EntryQuads - 1), run = number >> 5, place = number & 31, bit = place * LookedUpBits;
    const auto entry = entryAt<LookedUpBits>(codebook, block, run * LookedUpBits + (bit >> 5), bit & 31);
    if constexpr (IndexBits == 9) {
      // The second entry is 4 bits up where a level has 3 bits, and 2 bits up where it has 2.
      constexpr int Power = EntryQuads == 1 ? 2 : 1;
      const auto ninths = block.word(NinthStart + run);
      return entry >> ((place < Power ? ninths << (Power - place) : ninths >> (place - Power)) & 1 << Power);
    } else {
      return entry;
    }
  }

  // A quad's levels, from its entry.
  static TS_INLINE auto levels(auto entry, int quad) {
    if constexpr (EntryQuads == 2) return entry >> (quad & 1) * 4 & 0x03030303;
    return IndexBits == 9 ? entry & 0x07070707 : entry;
  }

  // The same, with 8 added for each weight that is negative.
  static TS_INLINE auto signedLevels(const auto& block, auto entry, int quad) {
    const auto signs = block.word(SignStart + (quad >> 3)) >> (quad & 4) << (3 - (quad & 3));
    return levels(entry, quad) | (signs & 0x08080808);
  }

  // The block's scale times (2 * factor + 1) * unit.
  static TS_INLINE auto oddScale(const auto& block, int group, float unit) {
    using F = decltype(block.half(0));
    const F factor = signedByte(block.word(FactorStart + (group >> 3)) >> (group & 4) & 0x0f0f0f0f, group & 3);
    return block.half(0) * fma(factor, F(2 * unit), F(unit));
  }
};

// The low 7 bits are signs, and the eighth makes the number of negative weights even.
TS_INLINE uint32_t withParity(uint32_t bits) {
  uint32_t parity = bits & 0x7f;
  for (int apart = 4; apart > 0; apart /= 2) parity ^= parity >> apart;
  return (bits & 0x7f) | (parity & 1) << 7;
}

// For `split`: field `index` of a file's bytes, where fields of `Bits` bits follow one another from the lowest bit up.
template <int Bits>
TS_INLINE uint32_t readField(const uint8_t* bytes, int index) {
  if constexpr (Bits == 16) {
    return bytes[2 * index] | bytes[2 * index + 1] << 8;
  } else {
    return bytes[index * Bits / 8] >> index * Bits % 8 & ((1 << Bits) - 1);
  }
}

}  // namespace tokenstep
