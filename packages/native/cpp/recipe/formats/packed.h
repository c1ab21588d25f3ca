// Codes of 1, 2, 4, 5 or 6 bits, arranged for `split` so that most quads take one mask to read, and so that every shift
// depends only on a quad's place in its group. Each byte of a word belongs to the same byte of its quads:
//
//   4 bits   word 0: | quad 1 | quad 0 |
//   6 bits   word 0: | bits 0-1 of quad 3 | quad 0 |    word 1: | bits 2-3 | quad 1 |    word 2: | bits 4-5 | quad 2 |
//
// The pattern repeats after a run of words that is full.
#pragma once

#include "recipe/formats/block.h"

namespace tokenstep {

template <int Bits>
struct Packed {
  static constexpr int Spare = 8 % Bits, RunWords = Bits / (Bits & -Bits), RunQuads = 8 * RunWords / Bits;
  static constexpr uint32_t Largest = (1 << Bits) - 1, Mask = Largest * EachByte;

  static TS_INLINE void fill(uint32_t* words, int quads, const auto& codesOf) {
    for (int first = 0; first < quads; first += RunQuads, words += RunWords) {
      uint32_t run[RunWords] = {};
      TS_UNROLL for (int place = 0; place < RunQuads; place++) {
        const uint32_t codes = codesOf(first + place);
        if (Spare == 0 || place < RunWords) {
          run[place % RunWords] |= codes << place / RunWords * Bits;
        } else {
          TS_UNROLL for (int word = 0; word < RunWords; word++) {
            if (holds(word, place)) run[word] |= (codes & mask(word, place)) << shift(word, place);
          }
        }
      }
      std::memcpy(words, run, sizeof(run));
    }
  }

  static TS_INLINE auto codes(const auto& block, int quad) {
    // In two parts, so that the quads of a group are seen to share the first.
    const int first = RunQuads == 8 ? (quad >> 3) * Bits : (quad >> 2) * (Bits / 2) + (quad & 3) / RunQuads * RunWords;
    const int place = quad & (RunQuads - 1);
    if constexpr (Spare == 0) {
      return block.word(first) >> place * Bits & Mask;
    } else {
      if (place < RunWords) return block.word(first + place) & Mask;
      const int lowest = (place - RunWords) * Bits / Spare;
      auto codes = block.word(first + lowest) >> shift(lowest, place) & mask(lowest, place);
      TS_UNROLL for (int word = 1; word < RunWords; word++) {
        if (word > lowest && holds(word, place))
          codes = codes | (block.word(first + word) >> shift(word, place) & mask(word, place));
      }
      return codes;
    }
  }

 private:
  // For a quad that is cut up: how far a word's spare bits lie above their place in the code, and which they are.
  static TS_INLINE int shift(int word, int place) { return (place - RunWords + 1) * Bits - word * Spare; }
  static TS_INLINE bool holds(int word, int place) { return shift(word, place) > 0 && shift(word, place) < 8; }
  static TS_INLINE uint32_t mask(int word, int place) {
    return ((0xff - Largest) >> shift(word, place) & Largest) * EachByte;
  }
};

TS_INLINE Half negated(Half value) { return Half(uint16_t(value) ^ 0x8000); }

// Four 6-bit numbers, each less 32, as signed bytes.
TS_INLINE uint32_t minus32(uint32_t quad) { return (quad + 96 * EachByte) ^ 128 * EachByte; }

// For `split`: word `index` of a file's bytes, which need not be aligned.
TS_INLINE uint32_t readWord(const uint8_t* bytes, int index) {
  uint32_t word;
  std::memcpy(&word, bytes + 4 * index, 4);
  return word;
}

// A quad of a file's codes, where a run of `RunBytes` bytes has its first inputs in the lowest bits of every byte, the
// next inputs in the bits above those, and so on.
template <int Bits, int RunBytes>
TS_INLINE uint32_t readLayered(const uint8_t* bytes, int quad) {
  constexpr int Words = RunBytes / 4, Layers = 8 / Bits;
  return readWord(bytes, quad / (Words * Layers) * Words + quad % Words) >> quad / Words % Layers * Bits &
         Packed<Bits>::Mask;
}

// A quad of a file's codes of 1 or 2 bits, where they follow one another from the lowest bit up.
template <int Bits>
TS_INLINE uint32_t readSerial(const uint8_t* bytes, int quad) {
  constexpr int Step = 8 - Bits;
  const uint32_t codes = bytes[quad * Bits / 2] >> quad * Bits % 2 * 4 & ((1 << 4 * Bits) - 1);
  return (codes | codes << Step | codes << 2 * Step | codes << 3 * Step) & Packed<Bits>::Mask;
}

}  // namespace tokenstep
